"""The version. Hatch and Gradle read it here, and a test keeps Java's `Version`, the examples and the docs equal."""

__version__ = "0.3.0"
