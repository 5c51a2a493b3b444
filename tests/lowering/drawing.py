"""What the fuzzer's generators for expansions share."""

RUNTIME_DOMAIN = "com.microsoft"


def lower(g, *others, lowest=11):
    """Ask for the expansion by name, and at times for an older opset too."""
    g.options = {"lower": [g.op, *others]}
    if g.chance(0.4) and lowest < g.opset:
        g.options["opset"] = g.randrange(lowest, g.opset)


def lower_or_downgrade(g, below, lowest=7):
    if g.chance():
        lower(g)
    else:
        g.target = g.randrange(lowest, below)


def runtime_node(g, *inputs, **keywords):
    """The node under test, as an operator of ONNX Runtime's own that is to be expanded."""
    g.opset = g.choice([11, 13, 17, 21, 23])
    g.domains[RUNTIME_DOMAIN] = 1
    g.options = {"lower": [f"{RUNTIME_DOMAIN}.{g.op}"]}
    if g.chance(0.2):
        g.options["opset"] = g.choice([11, 14, 18])
    g.node(*inputs, domain=RUNTIME_DOMAIN, **keywords)


def optional(g, value):
    """`value` is a function, so that an absent input adds nothing to the model."""
    return value() if g.chance() else None
