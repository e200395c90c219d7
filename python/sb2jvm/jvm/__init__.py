"""Finds the user's JDK, and builds sb2jvm's Java library with it."""
