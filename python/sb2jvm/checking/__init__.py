"""Describes, traces and checks a policy whose code runs: under `--python`, as a live model, or as an actor.

Each of those routes supplies a `Player`, and `check.checked_policy` does the rest. With `--python`, a probe loads the
checkpoint and plays in the user's interpreter. This package knows no trainer.
"""
