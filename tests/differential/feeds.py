"""The inputs that each model is run on, and which caveats are about them."""

from typing import NamedTuple

import numpy as np

from padcli._spec.caveats import Caveat

_EDGES = [0, -0.0, 0.5, -0.5, 1, -1, 1.5, 2.5, -2.5, 1e-6, -1e-6, 100, -100]


class Feeds(NamedTuple):
    """The inputs of one run."""

    kind: str
    arrays: dict
    edges: frozenset  # the caveats that may excuse a difference on them


def feeds_for(draw):
    """One kind of edge at a time, so that a caveat of one kind cannot hide another."""
    free = {n.name: n for x in draw.inputs for n in x.shape if getattr(n, "name", None)}
    kinds = ["ordinary", "ties", "edges"]
    if any(x.dtype.kind == "f" and x.values is None for x in draw.inputs):
        kinds += ["nan", "infinity"]
    for kind in kinds:
        edges = {"nan": {Caveat.NAN}, "infinity": {Caveat.INFINITY}}.get(kind, ())
        yield Feeds(kind, _arrays(draw, kind, {}), frozenset(edges) | _broadcasts(free))
    for name in draw.sample(sorted(free), min(len(free), 3)):
        for size in {0, 1, draw.randrange(free[name] + 1), free[name] + 3} - {free[name]}:
            if size == 0 and not draw.may_be_empty:
                continue
            edges = {Caveat.SHORT_AXIS} if size < free[name] else set()
            edges |= {Caveat.EMPTY} if size == 0 else set()
            edges |= _broadcasts(free | {name: size})
            arrays = _arrays(draw, "ordinary", {name: size})
            yield Feeds(f"{name}={size}", arrays, frozenset(edges))


def _broadcasts(sizes):
    return {Caveat.BROADCAST} if 1 in sizes.values() else set()


def _arrays(draw, kind, sizes):
    arrays = {}
    for x in draw.inputs:
        shape = [sizes.get(getattr(size, "name", None), int(size)) for size in x.shape]
        arrays[x.name] = np.asarray(_values(draw, x, shape, kind)).astype(x.dtype)
    return arrays


def _values(draw, x, shape, kind):
    rng = draw.numpy
    if callable(x.values):
        return x.values(rng, shape)
    if x.values is not None:
        if x.dtype.kind == "f":
            return rng.uniform(*x.values, shape)
        return rng.integers(*x.values, shape, endpoint=True)
    if x.dtype.kind == "O":
        return rng.choice(list("abcdef"), shape)
    if x.dtype.kind == "b":
        return rng.random(shape) < (0.1 if kind == "edges" else 0.5)
    if x.dtype.kind in "iu":
        return _integers(rng, x.dtype, shape, kind)
    if kind == "ties":
        return rng.integers(-5, 6, shape) / 2
    ordinary = rng.standard_normal(shape)
    special = {"edges": _EDGES, "nan": [np.nan], "infinity": [np.inf, -np.inf]}.get(kind)
    if special is None:
        return ordinary
    if kind == "edges" and not draw.tolerance:  # no arithmetic, so nothing overflows on the way
        limits = np.finfo(x.dtype)
        special = [*special, float(limits.max), float(limits.min), float(limits.tiny)]
    share = 0.7 if kind == "edges" else rng.choice([0.1, 0.5])
    return np.where(rng.random(shape) < share, rng.choice(special, shape), ordinary)


def _integers(rng, dtype, shape, kind):
    limits = np.iinfo(dtype)
    if kind == "edges":
        edges = [limits.min, limits.min + 1, 0, 1, 100, limits.max - 1, limits.max]
        return rng.choice(np.array(edges, dtype), shape)
    reach = 2 if kind == "ties" else 9
    return rng.integers(max(limits.min, -reach), reach, shape, endpoint=True)
