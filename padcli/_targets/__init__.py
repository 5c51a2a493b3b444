"""What a model is converted for: which nodes are legal there."""
