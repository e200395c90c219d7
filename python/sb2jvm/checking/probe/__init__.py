"""What runs in the user's interpreter, which may be Python 3.6 and has only the trainer installed.

A probe loads the checkpoint, lets the trainer play test episodes, and traces the network if asked to.
It speaks to sb2jvm through files in one folder: JSON, arrays and a graph.
"""
