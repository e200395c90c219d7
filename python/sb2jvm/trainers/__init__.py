"""Turns each RL trainer's files into a `Policy`. `interface` defines the readers, and `table` lists them."""
