"""The wrappers' part of a probe. It runs in the user's interpreter."""
