"""Traces NumPy code: runs it on arrays without numbers, and records its operations as steps of the export."""
