"""Runtimes that execute a model in a child process, and what is known of their kernels."""
