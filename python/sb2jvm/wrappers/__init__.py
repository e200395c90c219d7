"""Converts the wrappers between an environment and a model into steps of the exported policy."""
