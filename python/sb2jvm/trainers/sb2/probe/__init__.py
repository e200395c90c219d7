"""The probe for Stable-Baselines 2. It runs in the user's interpreter."""
