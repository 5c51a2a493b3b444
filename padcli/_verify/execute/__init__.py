"""Running both models, with probes on their inner values."""
