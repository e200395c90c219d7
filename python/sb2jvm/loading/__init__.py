"""Turns files into inert data. Nothing here runs code from a file, or opens a file that another names."""
