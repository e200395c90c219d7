"""This package replays recorded steps through an export, compares the actions, and explains any difference."""
