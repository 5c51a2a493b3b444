"""Limits, set well above real models. docs/files.md lists them."""

MOST_MESSAGE_BYTES = 2**31 - 1  # protobuf's own
MOST_CALL_DEPTH = 64  # functions and bodies inside one another
MOST_EXPANDED_NODES = 5_000_000  # with every function call written out
MOST_RANK = 64  # NumPy's own
MOST_GENERATED_BYTES = 1 << 30  # of the inputs that verification makes for one run
