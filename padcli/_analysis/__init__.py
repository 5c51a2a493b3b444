"""The analysis that fills in the Fact of every value: dtype, shape and constant value."""
