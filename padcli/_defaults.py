"""The fold's defaults. They stand apart because `--help` needs them, and must not load NumPy."""

FOLDED_OPS = ("Pad", "CenterCropPad", "Cast")
DEFAULT_MAX_GROWTH = 1 << 20
