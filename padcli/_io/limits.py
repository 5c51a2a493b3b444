"""Limits, set well above real models. docs/files.md lists them."""

import numpy as np

MAX_MESSAGE_BYTES = 2**31 - 1  # protobuf's own
MAX_NESTED_SUBGRAPHS = 31  # protobuf parses 100 nested messages, and a subgraph takes three
TOO_DEEP = f"its subgraphs nest past protobuf's limit, which is {MAX_NESTED_SUBGRAPHS} levels"
MAX_CALL_DEPTH = 64  # functions and bodies inside one another
MAX_EXPANDED_NODES = 5_000_000  # with every function call written out
MAX_RANK = 32 if np.__version__.startswith("1.") else 64  # NumPy's own
MAX_GENERATED_BYTES = 1 << 30  # of the inputs that verification makes for one run
