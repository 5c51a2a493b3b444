"""Evaluators on arrays for the operators that constant chains are made of."""
