"""Load, transform, gate, verify, commit: what the command line and the API both call."""
