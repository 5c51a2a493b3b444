"""A quick round of the differential fuzzer, and the fuzzer's own checks."""

import numpy as np
import pytest

from padcli._legalize.rules import clip, reductions
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import ANY_OP
from tests.differential.run import GENERATORS, describe, rules_to_reach, run_case
from tests.old_versions import is_before

pytestmark = pytest.mark.skipif(
    is_before("onnxruntime", "1.32") or is_before("onnx", "1.24"),
    reason="the oracles of older releases have faults of their own",
)

ROUNDS = 2
MOST_ROUNDS = 200


def run_round(generator, number):
    seeds = range(number * generator.weight, (number + 1) * generator.weight)
    return [run_case(generator.name, seed) for seed in seeds]


def test_every_rule_is_reached_and_differs_only_as_declared():
    """After the first rounds, only the generators go on whose operators have an unreached rule."""
    unreached, failures = rules_to_reach(), []
    for number in range(MOST_ROUNDS):
        ops = {op for rule in unreached for op in rule.ops}
        wanted = {op.rpartition(".")[2] for op in ops}
        for generator in GENERATORS.values():
            is_wanted = (ops | wanted) & set(generator.ops) or (ops == {ANY_OP} and number < 20)
            for outcome in run_round(generator, number) if number < ROUNDS or is_wanted else ():
                unreached -= set(outcome.rules if outcome.runs else ())
                if outcome.status == "failed":
                    failures.append(describe(outcome))
    assert not failures, "\n\n".join(failures)
    names = sorted(f"{rule.rewrite.__name__} ({' '.join(rule.ops)})" for rule in unreached)
    assert not names, f"no generator reaches {', '.join(names)}"


def first_failure(name):
    outcomes = (run_case(name, seed) for seed in range(400))
    return next((outcome.detail for outcome in outcomes if outcome.status == "failed"), "")


@pytest.mark.parametrize("declared", [None, "INFINITY"])
def test_a_missing_or_wrong_caveat_is_found(monkeypatch, declared):
    declare = Rewriter.try_caveat

    def faulty(self, node, caveat, *rest):
        return declared is None or declare(self, node, type(caveat)[declared], *rest)

    monkeypatch.setattr(Rewriter, "try_caveat", faulty)
    expected = "does not list" if declared else "on nan"
    assert expected in first_failure("reductions.top_k")


def test_a_wrong_rule_is_found(monkeypatch):
    monkeypatch.setattr(reductions, "END", 1)  # the reversed axis loses its elements
    assert first_failure("reductions.arg").startswith("on ordinary")
    monkeypatch.setattr(clip, "as_float_attribute", lambda bound: bound and float(np.round(bound)))
    assert first_failure("elementwise.clip")
