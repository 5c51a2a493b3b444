"""Plant faults in small models, keep those that some input shows, and count how many pass.

    python -m benchmarks.mutation [COUNT] [--seed N] [--model NAME]

It exits with 1 if 0.5% or more of them pass. docs/verify.md describes the method.
"""

import argparse
import collections
import contextlib
import copy
import hashlib
import itertools
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
from onnx import ModelProto

from benchmarks.mutation import faults, models
from benchmarks.mutation.witnesses import Oracle
from padcli import VerifyOptions
from padcli._io.load import open_model
from padcli._progress import no_progress
from padcli._runtimes.runtime import InstalledRuntime, installed_runtime
from padcli._spec.caveats import CaveatLog
from padcli._verify import verify_in

MOST_PASSING = 0.005
TRIES_FOR_EACH = 60


class Mutant(NamedTuple):
    """A model, and a copy with a fault that some input shows."""

    description: str
    right: ModelProto
    wrong: ModelProto
    is_hidden: bool  # ordinary inputs do not show the fault


def mutants(names: list[str], seed: int, oracle: Oracle) -> Iterator[Mutant]:
    """Distinct ones, from each model in turn. Two in three are hidden, while there are such."""
    random = np.random.default_rng(seed)
    built = {name: models.build(name, random) for name in names}
    shown_by, used = {}, set()
    for turn in itertools.count():
        name, wants_hidden = names[turn % len(names)], turn // len(names) % 3 > 0
        for _ in range(TRIES_FOR_EACH):
            wrong = copy.deepcopy(built[name])
            fault = faults.plant(wrong, random)
            key = hashlib.sha256(wrong.SerializeToString()).digest()
            if fault is None or key in used:
                continue
            if key not in shown_by:
                shown_by[key] = oracle.shown_by(built[name], wrong)
            if shown_by[key] == ("edge" if wants_hidden else "ordinary"):
                used.add(key)
                if random.random() < 0.5:
                    faults.rename(wrong)
                yield Mutant(f"{name}: {fault}", built[name], wrong, wants_hidden)
                break


def verdict(process: InstalledRuntime, mutant: Mutant) -> str:
    with open_model(mutant.right) as a, open_model(mutant.wrong) as b:
        options, labels = VerifyOptions(), ("A", "B")
        return verify_in(process, a, b, labels, {}, options, no_progress, CaveatLog()).verdict


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", nargs="?", type=int, default=540)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--model", choices=models.MODELS, action="append")
    arguments = parser.parse_args()
    counts: collections.Counter[tuple[bool, str]] = collections.Counter()
    with installed_runtime(VerifyOptions(), 0) as process, contextlib.closing(Oracle()) as oracle:
        planted = mutants(arguments.model or list(models.MODELS), arguments.seed, oracle)
        for done, mutant in enumerate(itertools.islice(planted, arguments.count)):
            if done % 50 == 0:
                print(f"{done} of {arguments.count}", file=sys.stderr, flush=True)
            found = verdict(process, mutant)
            counts[mutant.is_hidden, found] += 1
            if found == "pass":
                print(f"passed: {mutant.description}", flush=True)
    print("| Fault shows on | Faults | Exit 1 | Exit 3 | Passed |\n|---|--:|--:|--:|--:|")
    for is_hidden, label in ((False, "ordinary inputs"), (True, "edge inputs only")):
        row = [counts[is_hidden, each] for each in ("differ", "inconclusive", "pass")]
        print(f"| {label} | {sum(row)} | {' | '.join(map(str, row))} |")
    passed = counts[False, "pass"] + counts[True, "pass"]
    print(f"{passed} of {arguments.count} passed ({passed / arguments.count:.2%})")
    return int(passed >= MOST_PASSING * arguments.count)


if __name__ == "__main__":
    sys.exit(main())
