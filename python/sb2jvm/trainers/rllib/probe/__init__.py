"""The probe for RLlib. It runs in the user's interpreter."""
