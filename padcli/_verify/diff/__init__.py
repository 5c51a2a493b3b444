"""Which parts of two graphs differ."""
