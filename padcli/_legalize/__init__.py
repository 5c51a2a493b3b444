"""Conversion to a target: one driver, and the rules that it applies."""
