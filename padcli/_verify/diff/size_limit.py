"""The largest graph that verification takes on."""

from __future__ import annotations

import functools

from padcli._io.model_file import ModelFile
from padcli._io.proto_walk import nodes_in
from padcli._ir.core import Graph
from padcli._ir.validate import checked_model

MAX_VERIFIED_NODES = 120_000  # with every function call written out; each takes about 15 kB


def size_complaint(file: ModelFile, label: str) -> str | None:
    """Why the model is too large to verify. It is counted without being expanded."""

    @functools.cache
    def expanded(graph: Graph) -> int:
        return sum(expanded(node.callee) if node.callee else 1 for node in graph.all_nodes())

    if file.proto.functions:
        count = expanded(checked_model(file.copy()).main)  # which refuses a recursive function
    else:
        count = sum(1 for _ in nodes_in(file.proto.graph))
    if count <= MAX_VERIFIED_NODES:
        return None
    how = " with its functions written out" if file.proto.functions else ""
    return (
        f"{label} has {count:,} nodes{how}, past verification's limit of {MAX_VERIFIED_NODES:,}; "
        "--no-verify writes a model without this check"
    )
