"""What Stable-Baselines 2 and 3 share: the `data` member of their zips, and their vector-environment wrappers."""
