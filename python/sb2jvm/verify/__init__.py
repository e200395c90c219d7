"""Recorded rows, the rule for "the same action", and their replay in a JVM."""
