"""Measure what a runtime takes, by running one-node models in it."""
