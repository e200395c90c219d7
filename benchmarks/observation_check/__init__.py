"""Measures the observation check's false alarms and catches. docs/observation-check.md gives the method."""
