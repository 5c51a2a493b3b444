"""The differential fuzzer: one-node models, converted, and run before and after."""
