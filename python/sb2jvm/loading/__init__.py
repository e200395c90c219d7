"""Reads files as plain data. This package never runs a file's code, or opens a path that a file names."""
