"""Conversion between opsets: the closed table of steps, and the adapters that take them."""
