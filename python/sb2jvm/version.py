"""Hatch and Gradle read the version from this file. A test checks that Java, the examples and the docs agree."""

__version__ = "0.3.0"
