"""Recorded rows, the rule for "the same action", running an export, and the causes of a difference."""
