"""The user's JDK: finding it, and building the Java library with it."""
