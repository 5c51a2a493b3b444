"""python -m tests.differential [COUNT] [-k WORD] [--seed N] [--show STATUS]

Runs COUNT models that convert and run. `1 -k NAME --seed N` replays one, and prints it.
"""

import argparse
import collections
import faulthandler
import itertools
import sys

from tests.differential.run import GENERATORS, describe, rules_to_reach, run_case

_SHOWN_OF_EACH = 3


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", nargs="?", type=int, default=20000)
    parser.add_argument("-k", default="", help="only generators whose name holds this word")
    parser.add_argument("--seed", type=int, default=0, help="the first of each generator")
    parser.add_argument("--show", default="failed", help="print the models with this status")
    parser.add_argument("-v", action="store_true", help="name each model first, to find a crash")
    arguments = parser.parse_args()
    faulthandler.enable()
    names = [name for name in GENERATORS if arguments.k in name]
    names = [arguments.k] if arguments.k in names else names
    if not names:
        parser.error(f"the generators are {', '.join(GENERATORS)}")
    if arguments.count == 1:
        outcome = run_case(names[0], arguments.seed)
        print(describe(outcome))
        return outcome.status == "failed"

    tally, shown, reached, runs = collections.Counter(), collections.Counter(), set(), 0
    for name, seed in _cases(names, arguments.seed):
        compared = tally["equal"] + tally["caveat"] + tally["failed"]
        if compared >= arguments.count or tally.total() >= 5 * arguments.count:
            break
        if arguments.v:
            print(name, seed, flush=True)
        outcome = run_case(name, seed)
        tally[outcome.status] += 1
        runs += outcome.runs
        reached.update(outcome.rules if outcome.runs else ())
        if outcome.status == arguments.show:
            shown[name] += 1
            if shown[name] <= _SHOWN_OF_EACH:
                print(str(outcome).partition("\n")[0], flush=True)
    print(f"{dict(tally)}; {runs} runs compared; {arguments.show}: {dict(shown)}")
    if not arguments.k:
        print(f"{len(reached & rules_to_reach())} of {len(rules_to_reach())} rules reached")
    return tally["failed"] > 0


def _cases(names, first_seed):
    seeds = {name: itertools.count(first_seed) for name in names}
    for name in itertools.cycle(names):
        for _ in range(GENERATORS[name].weight):
            yield name, next(seeds[name])


if __name__ == "__main__":
    sys.exit(main())
