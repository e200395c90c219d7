"""Playing episodes, and a Java simulator as a Python environment."""
