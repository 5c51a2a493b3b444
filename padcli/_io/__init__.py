"""Model files: reading them with the weights left on disk, and saving them atomically."""
