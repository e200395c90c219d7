"""Hatch and Gradle read the version from this file. A test keeps Java's `Version`, the examples and the docs equal."""

__version__ = "0.3.0"
