"""This package measures how often the observation check finds a real mistake, and how often it raises a false alarm.

docs/observation-check.md gives the method.
"""
