"""The `--python` route: the real trainer loads the checkpoint in the user's interpreter, and runs its code.

A trainer supplies a `Plan`. A probe then records the trainer's actions, and traces the network if the files do not
define it. Nothing is exported that differs from those actions. This package knows no trainer.
"""
