"""The probe for Stable-Baselines3. It runs in the user's interpreter."""
