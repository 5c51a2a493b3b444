"""The steps that a node passes unchanged on the way down.

Each only added types, allowed more inputs or reworded the text, and `legality` checks types and
arity at the target. A step that is neither here nor among the adapters is refused, so a new version
of an operator has to be read before it is listed.
"""

from __future__ import annotations

from padcli._legalize.table import STEPS

# An operator, and the versions that it may go down from.
_ROWS = """
Abs 13; Acos 22; Acosh 22; Add 13 14; ArgMax 13; ArgMin 13; Asin 22; Asinh 22; Atan 22; Atanh 22;
AveragePool 11; BatchNormalization 9 15; Bernoulli 22; BitShift 28; CastLike 21 23 25;
Cast 9 13 21 23 25 28; Ceil 13; Celu 28; Clip 13; Compress 28; Concat 13;
ConstantOfShape 20 21 23 24 25; Constant 13 19 21 23 24 25; ConvTranspose 11 22; Conv 11 22;
Cos 22; Cosh 22; CumSum 14; DeformConv 22; DepthToSpace 13 28; DequantizeLinear 19 24 25 28;
Det 22; Div 13 14; Dropout 13 22; Einsum 28; Elu 22; Equal 11 13 19; Erf 13; Exp 13; Expand 13;
EyeLike 22; Flatten 9 13 21 23 24 25; Floor 13; GRU 22; GatherElements 13; GatherND 13 29;
Gather 13; Gemm 9 13; GlobalAveragePool 22; GlobalLpPool 22; GlobalMaxPool 22; GreaterOrEqual 16;
Greater 9 13; GridSample 22; HardSigmoid 22; HardSwish 22; Identity 13 14 16 19 21 23 24 25;
If 13 16 19 21 23 24 25; InstanceNormalization 22; IsInf 20; IsNaN 13 20; LRN 13; LSTM 22;
LeakyRelu 16; LessOrEqual 16; Less 9 13; Log 13; Loop 11 13 16 19 21 23 24 25; LpNormalization 22;
LpPool 11; MatMul 9 13; MaxPool 11 12; MaxRoiPool 22; MaxUnpool 11 22; Max 12 13;
MeanVarianceNormalization 13; Mean 13; Min 12 13; Mish 22; Mod 13; Mul 13 14; Multinomial 22;
Neg 13; NegativeLogLikelihoodLoss 13 22; NonMaxSuppression 11; NonZero 13; OneHot 28;
OptionalGetElement 28; OptionalHasElement 28; Optional 28; PRelu 9 16; Pad 13 21 23 24 25;
Pow 12 13 15; QLinearMatMul 21; QuantizeLinear 24 25 28; RNN 22; RandomNormalLike 22;
RandomNormal 22; RandomUniformLike 22; RandomUniform 22; Reciprocal 13; ReduceL1 13; ReduceL2 13;
ReduceLogSumExp 13 28; ReduceLogSum 13 28; ReduceMax 12 13 20; ReduceMean 13; ReduceMin 12 13 20;
ReduceProd 13; ReduceSumSquare 13; Relu 13 14; Reshape 13 19 21 23 24 25; ReverseSequence 28;
RoiAlign 22; Round 22; Scan 16 19 21 23 24 25; ScatterElements 13; ScatterND 13; Selu 22;
Shape 13 19 21 23 24 25; Sigmoid 13; Sign 13; Sin 22; Sinh 22; Size 13 19 21 23 24 25; Slice 13;
SoftmaxCrossEntropyLoss 13; Softplus 22; Softsign 22; SpaceToDepth 13; SplitToSequence 24;
Sqrt 13; Squeeze 21 23 24 25; Sub 13 14; Sum 13; Tan 22; Tanh 13; ThresholdedRelu 22; Tile 13;
TopK 24; Transpose 13 21 23 24 25; Unique 28; Unsqueeze 21 23 24 25; Where 16;
"""

PLAIN_STEPS = frozenset(
    step
    for op, *versions in map(str.split, _ROWS.strip("\n;").split(";"))
    for step in STEPS[op]
    if str(step.new) in versions
)
