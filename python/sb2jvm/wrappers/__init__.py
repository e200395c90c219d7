"""What stands between an environment and a model, as steps of the description."""
