"""Dim against Python's own integers."""

import itertools
import operator
import random

import pytest

from padcli._ir import dim
from padcli._ir.dim import ceil_div, evaluate, floor_div, maximum, minimum, variable

H, W = variable("h"), variable("w")
POINTS = [*itertools.product(range(6), repeat=2), (17, 64), (63, 9), (1000, 1001)]
OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (operator.mul, operator.mul),
    (floor_div, operator.floordiv),
    (floor_div, operator.floordiv),
    (maximum, max),
    (minimum, min),
]


def random_expression(rng, depth):
    """A Dim, and its value at each of POINTS in plain integers."""
    if not depth:
        leaf = rng.choice([H, H, W, rng.randint(-4, 8)])
        return leaf, [h if leaf is H else w if leaf is W else leaf for h, w in POINTS]
    symbolic, plain = rng.choice(OPERATIONS)
    left, lefts = random_expression(rng, depth - 1)
    right, rights = random_expression(rng, rng.randrange(depth))
    if plain is operator.floordiv and (0 in rights or rng.random() < 0.7):
        right = rng.choice([2, 2, 3, 4, 6, -2])
        rights = [right] * len(POINTS)
    values = list(map(plain, lefts, rights))
    result = symbolic(left, right)
    return dim.at_least(result, min(values)) if rng.random() < 0.2 else result, values


@pytest.mark.parametrize("seed", range(4))
def test_expressions_and_their_bounds_agree_with_integers(seed):
    rng = random.Random(seed)
    for _ in range(100):
        expression, values = random_expression(rng, rng.randint(1, 4))
        assert [evaluate(expression, {H: h, W: w}) for h, w in POINTS] == values, expression
        assert dim.lower_bound(expression) <= min(values), expression
        assert dim.upper_bound(expression) >= max(values), expression


def mod(one, other):
    return one - other * floor_div(one, other)


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (H - H, 0),
        (floor_div(2 * H, 2), H),
        ((H + 1) * (H - 1), H * H - 1),
        (floor_div(floor_div(H, 2), 2), floor_div(H, 4)),
        (ceil_div(ceil_div(H, 2), 2), -floor_div(-H, 4)),
        (mod(H + mod(4 - mod(H, 4), 4), 4), 0),
        (floor_div(mod(H, 2), 2), 0),
        (floor_div(H * W + 2 * W, H + 2), W),
        (minimum(H, 2) + maximum(H - 2, 0), H),
        (minimum(H, 4 * ceil_div(H, 4)), H),
        (maximum(H, W), maximum(W, H)),
    ],
)
def test_equal_sizes_have_one_form(found, expected):
    assert found == expected


def test_what_differs_at_some_size_is_not_equal():
    assert 2 * floor_div(H, 2) != H
    assert minimum(H, 512) != H
    assert maximum(H, 1) != H
    assert variable("h") != H


def test_a_known_bound_stays_with_its_instance():
    size = dim.at_least(H - 2, 0)
    assert maximum(size, 0) == H - 2
    assert dim.lower_bound(floor_div(size, 3)) == 0
    assert maximum(H - 2, 0) != H - 2
    assert dim.lower_bound(floor_div(H - 2, 3)) == -1


def test_variables_and_missing_values():
    expression = floor_div(W, 2) * maximum(H, 3)
    assert dim.variables(expression) == [H, W]
    assert evaluate(expression, {H: 1}) is None
