"""The model file and its graph."""
