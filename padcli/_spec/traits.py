"""Sets of standard operators that share a property."""

from __future__ import annotations


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


POOLS = _ops("AveragePool LpPool MaxPool")
REDUCTIONS = _ops(
    """ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare"""
)
BROADCASTING = _ops(
    """Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum
    Where Xor"""
)
# The input whose dtype and rank count as the node's, where that is not the first.
DATA_INPUT = {"Where": 1, "OneHot": 2}
AXES_AS_INPUT = REDUCTIONS | {"CumSum", "Squeeze"}  # in their newest version, as the second
AXIS_AS_ATTRIBUTE = _ops("ArgMax ArgMin Concat Gather GatherElements LogSoftmax Softmax Split TopK")
READS_ONLY_SHAPE = _ops("Shape Size")
MAY_BE_RANDOM = _ops(
    "Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"
)
QUANTIZATION = _ops("DequantizeLinear DynamicQuantizeLinear QuantizeLinear")
# The size of the result depends on the contents of the data.
DATA_DEPENDENT_SHAPE = _ops("Compress If Loop NonMaxSuppression NonZero Unique")
# Operators whose output shape depends on the contents of some inputs, and the first of those.
FIRST_SHAPE_OPERAND = {
    **dict.fromkeys(_ops("BlackmanWindow HammingWindow HannWindow MelWeightMatrix"), 0),
    **dict.fromkeys(_ops("ConstantOfShape Range"), 0),
    **dict.fromkeys(_ops("AffineGrid CenterCropPad Col2Im DFT Expand MaxUnpool OneHot Pad"), 1),
    **dict.fromkeys(_ops("Reshape Resize STFT Slice Split SplitToSequence Squeeze Tile TopK"), 1),
    **dict.fromkeys(_ops("Unsqueeze Upsample") | REDUCTIONS, 1),
}
# Every element of the result is an element of the first input.
MOVES_ELEMENTS = _ops("Flatten Gather Identity Reshape Slice Squeeze Transpose Unsqueeze")
# They only move, choose or compare elements, so they give the same result in a wider dtype.
EXACT_IN_WIDER_DTYPE = MOVES_ELEMENTS | _ops(
    """ArgMax ArgMin Clip Compress Concat DepthToSpace Equal Expand GatherElements GatherND Greater
    GreaterOrEqual IsInf IsNaN Less LessOrEqual Max MaxPool Min NonZero OneHot Pad ReduceMax
    ReduceMin Relu ReverseSequence Shape Size SpaceToDepth Split Tile TopK Unique Where"""
)
# The low bits of the result are the same in a wider integer.
WRAPS_ALIKE = _ops("Add Div Mul Sub")
# An attribute or a subgraph fixes the dtype of the result.
FIXED_DTYPE = (MAY_BE_RANDOM - {"Dropout"}) | _ops(
    "Cast CastLike Constant ConstantOfShape DequantizeLinear EyeLike If Loop QuantizeLinear Scan"
)
GIVES_INDICES_OR_SIZES = _ops("ArgMax ArgMin NonMaxSuppression NonZero Shape Size")
# These took a negative axis before opset 11 allowed it everywhere.
ALWAYS_TOOK_NEGATIVE_AXIS = _ops("LpNormalization OneHot TopK")

# Attributes that are 0 or 1. Runtimes read any other value in different ways.
BOOLEAN_ATTRIBUTES = _ops(
    "allowzero ceil_mode count_include_pad fmod keepdims noop_with_empty_axes"
)
