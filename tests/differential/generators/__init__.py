"""A file for each family of operators. Every file here is imported."""
