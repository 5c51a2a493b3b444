"""RNN, GRU and LSTM, unrolled."""

import numpy as np

from tests.differential.draw import generator
from tests.lowering.drawing import lower, optional, runtime_node

_PARAMETER_COUNTS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), 0),
    **dict.fromkeys(("Elu", "LeakyRelu"), 1),
    **dict.fromkeys(("Affine", "HardSigmoid", "ScaledTanh"), 2),
}


def _activations(g, count):
    if g.chance(0.6):
        return {}
    names = g.choices(list(_PARAMETER_COUNTS), k=count)
    alphas = [g.choice([0.25, 0.5]) for name in names if _PARAMETER_COUNTS[name] > 0]
    betas = [g.choice([0.25, 0.75]) for name in names if _PARAMETER_COUNTS[name] > 1]
    return {
        "activations": names,
        "activation_alpha": alphas or None,
        "activation_beta": betas or None,
    }


@generator("GRU LSTM RNN", weight=9)
def recurrent(g):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[g.op]
    steps, batch, width, hidden = g.randint(1, 4), g.size(1, 3), g.randint(1, 3), g.randint(1, 3)
    direction = g.maybe("forward", "reverse", "bidirectional")
    sides, is_lstm = 2 if direction == "bidirectional" else 1, g.op == "LSTM"

    def weights(*shape):
        return g.weights("float32", [sides, *shape], -0.6, 0.6)

    def state():
        return optional(g, lambda: g.input("float32", [sides, batch, hidden], (-1, 1)))

    g.tolerance, g.may_be_empty = 256, False
    lower(g, lowest=9)
    g.node(
        g.input("float32", [steps, batch, width], (-2, 2), has_rank=True),
        weights(gates * hidden, width),
        weights(gates * hidden, hidden),
        optional(g, lambda: weights(2 * gates * hidden)),
        g.input("int32", [batch], (0, steps)) if g.chance(0.3) else None,
        state(),
        *([state(), optional(g, lambda: weights(3 * hidden))] if is_lstm else []),
        outputs=3 if is_lstm else 2,
        hidden_size=hidden,
        direction=direction,
        clip=g.maybe(0.5) if g.chance() else None,
        linear_before_reset=g.maybe(0, 1) if g.op == "GRU" else None,
        input_forget=g.maybe(0, 1) if is_lstm else None,
        **_activations(g, sides * functions),
    )


@generator("DynamicQuantizeLSTM", weight=3)
def quantized_lstm(g):
    """Two steps, from a given state: a rounding that tips a quantiser is then very rare."""
    batch, width, hidden = g.randint(1, 2), g.randint(1, 3), g.randint(1, 3)
    direction = g.maybe("forward", "reverse", "bidirectional")
    sides, stored = 2 if direction == "bidirectional" else 1, g.choice(["uint8", "int8"])
    per_column = [4 * hidden] if g.chance() else []
    zero = 0 if stored == "int8" else 30

    def parameters():
        scales = g.numpy.uniform(0.005, 0.02, [sides, *per_column])
        return g.constant(scales, "float32"), g.constant(np.full(scales.shape, zero), stored)

    def weights(rows):
        return g.operand(g.numpy.integers(-30, 30, [sides, rows, 4 * hidden]) + zero, stored)

    g.tolerance, g.may_be_empty = 256, False
    runtime_node(
        g,
        g.input("float32", [g.size(2, 2), batch, width], (-2, 2), has_rank=True),
        weights(width),
        weights(hidden),
        optional(g, lambda: g.weights("float32", [sides, 8 * hidden])),
        None,
        optional(g, lambda: g.input("float32", [sides, batch, hidden], (-1, 1))),
        optional(g, lambda: g.input("float32", [sides, batch, hidden], (-1, 1))),
        None,
        *parameters(),
        *parameters(),
        outputs=3,
        hidden_size=hidden,
        direction=direction,
    )
