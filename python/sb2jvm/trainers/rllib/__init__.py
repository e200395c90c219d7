"""Reads RLlib's checkpoints from Ray 0.8 on.

`layout` loads any generation of files as a `SavedPolicy`, and `context` adds what the user states. `observations`
and `actions` describe the steps around any network, and `stock` builds the networks that need no code.
"""
