"""Traces networks that files do not define, and checks an export against the code that it came from.

With `--python`, a trainer supplies a `Plan`, and a probe loads the checkpoint in the user's interpreter. A live model
or actor is traced in this process. Either plays a script of observations, and nothing is exported that differs from its
actions. This package knows no trainer.
"""
