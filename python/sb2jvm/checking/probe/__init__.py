"""Holds the code that runs in the user's interpreter, which may be Python 3.6 with only the trainer installed.

A probe is a script that loads a checkpoint, lets the trainer run test episodes, and traces the network if asked. It
exchanges JSON, arrays and a graph with sb2jvm through files in one folder.
"""
