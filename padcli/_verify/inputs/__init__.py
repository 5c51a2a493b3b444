"""The inputs to run the models on: generated, or the user's own."""
