"""Writes exports as ONNX files, SavedModels or jars, with their metadata, and puts them safely in place."""
