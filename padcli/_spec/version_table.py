"""Every version of every operator, and what each IR version brought. `versions` reads it.

A row lists the opsets at which an operator got a new version. The marks on a number say which way
the step to that version needs a rule: `^` up to it, `v` down from it. An unmarked step only added
types, allowed more inputs or reworded the text; on the way down, the target checks what is left.

For a new onnx release, read what each new version changes, add it here, and raise NEWEST_OPSET.
"""

NEWEST_OPSET = 29

DEFAULT_DOMAIN = """
Abs                        1 6^ 13
Acos                       7 22
Acosh                      9 22
Add                        1 6^ 7^ 13 14
AffineGrid                 20
And                        1 7^
ArgMax                     1 11v 12v 13
ArgMin                     1 11v 12v 13
Asin                       7 22
Asinh                      9 22
Atan                       7 22
Atanh                      9 22
Attention                  23 24^v 25^v
AveragePool                1 7 10v 11 19^v 22^v
BatchNormalization         1 6^ 7^ 9^ 14^v 15
Bernoulli                  15 22
BitCast                    26
BitShift                   11 28
BitwiseAnd                 18
BitwiseNot                 18
BitwiseOr                  18
BitwiseXor                 18
BlackmanWindow             17
Cast                       1 6^ 9 13 19v 21 23 24v 25 28
CastLike                   15 19v 21 23 24v 25
CausalConvWithState        27 29v
Ceil                       1 6^ 13
Celu                       12 28
CenterCropPad              18
Clip                       1 6^ 11^v 12^v 13
Col2Im                     18
Compress                   9 11v 28
Concat                     1 4^ 11v 13
ConcatFromSequence         11
Constant                   1 9v 11v 12v 13 19 21 23 24 25
ConstantOfShape            9 20 21 23 24 25
Conv                       1 11 22
ConvInteger                10
ConvTranspose              1 11 22
Cos                        7 22
Cosh                       9 22
CumProd                    26
CumSum                     11 14
DFT                        17 20^v
DeformConv                 19 22
DepthToSpace               1 11v 13 28
DequantizeLinear           10 13v 19 21v 23v 24 25 28
DequantizePacked           29
Det                        11 22
Div                        1 6^ 7^ 13 14
Dropout                    1 6^ 7^ 10^v 12^v 13 22
DynamicQuantizeLinear      11
Einsum                     12 28
Elu                        1 6^ 22
Equal                      1 7^ 11 13 19
Erf                        9 13^
Exp                        1 6^ 13
Expand                     8 13
Expm1                      29
EyeLike                    9 22
Flatten                    1 9 11v 13 21 23 24 25
Floor                      1 6^ 13
GRU                        1 3^ 7^ 14v 22
Gather                     1 11v 13
GatherElements             11 13
GatherND                   11 12v 13 29
GeGLU                      29
Gelu                       20
Gemm                       1 6 7^ 9 11v 13 29v
GlobalAveragePool          1 22
GlobalLpPool               1 2^ 22
GlobalMaxPool              1 22
Greater                    1 7^ 9 13
GreaterOrEqual             12 16
GridSample                 16 20^v 22
GroupNormalization         18 21^v
GroupedMatMul              29
HammingWindow              17 29^v
HannWindow                 17
HardSigmoid                1 6^ 22
HardSwish                  14 22
Hardmax                    1 11v 13^v
Identity                   1 13 14 16 19 21 23 24 25
If                         1 11v 13 16 19 21 23 24 25
ImageDecoder               20
InstanceNormalization      1 6^ 22
IsInf                      10 20
IsNaN                      9 13 20
LRN                        1 13
LSTM                       1 7^ 14v 22
LayerNormalization         17
LeakyRelu                  1 6^ 16
Less                       1 7^ 9 13
LessOrEqual                12 16
LinearAttention            27 29v
Log                        1 6^ 13
Log1p                      29
LogCumSumExp               29
LogSoftmax                 1 11v 13^v
Loop                       1 11 13 16 19 21 23 24 25
LpNormalization            1 22
LpPool                     1 2^ 11 18v 22^v
MatMul                     1 9 13
MatMulInteger              10
Max                        1 6^ 8v 12 13
MaxPool                    1 8v 10v 11 12v 22^v
MaxRoiPool                 1 22
MaxUnpool                  9 11 22
Mean                       1 6^ 8v 13
MeanVarianceNormalization  9 13^ 29v
MelWeightMatrix            17
Min                        1 6^ 8v 12 13
Mish                       18 22
Mod                        10 13 28v
Mul                        1 6^ 7^ 13 14
Multinomial                7 22
Neg                        1 6^ 13
NegativeLogLikelihoodLoss  12 13 22
NonMaxSuppression          10 11
NonZero                    9 13
Not                        1
OneHot                     9 11v 28
Optional                   15 28
OptionalGetElement         15 18v 28
OptionalHasElement         15 18v 28
Or                         1 7^
PRelu                      1 6^ 7^ 9 16
Pack                       29
Pad                        1 2^ 11^v 13 18v 19v 21 23 24 25
Pow                        1 7^ 12 13 15
QLinearConv                10
QLinearMatMul              10 21
QuantizeLinear             10 13v 19^v 21v 23^v 24 25 28
RMSNormalization           23
RNN                        1 7^ 14v 22
RandomNormal               1 22
RandomNormalLike           1 22
RandomUniform              1 22
RandomUniformLike          1 22
Range                      11 27v
Reciprocal                 1 6^ 13
ReduceL1                   1 11v 13 18^v
ReduceL2                   1 11v 13 18^v
ReduceLogSum               1 11v 13 18^v 28^
ReduceLogSumExp            1 11v 13 18^v 28^
ReduceMax                  1 11v 12 13 18^v 20
ReduceMean                 1 11v 13 18^v
ReduceMin                  1 11v 12 13 18^v 20
ReduceProd                 1 11v 13 18^v
ReduceSum                  1 11v 13^v
ReduceSumSquare            1 11v 13 18^v
RegexFullMatch             20
Relu                       1 6^ 13 14
Reshape                    1 5^ 13 14v 19 21 23 24 25
Resize                     10 11^v 13^v 18v 19v
ReverseSequence            10 28
RoiAlign                   10 16^v 22
RotaryEmbedding            23
Round                      11 22
STFT                       17
Scan                       8 9^v 11v 16 19 21 23 24 25
Scatter                    9 11^
ScatterElements            11 13 16v 18v 29v
ScatterND                  11 13 16v 18v 29v
Selu                       1 6^ 22
SequenceAt                 11
SequenceConstruct          11
SequenceEmpty              11
SequenceErase              11
SequenceInsert             11
SequenceLength             11
SequenceMap                17
Shape                      1 13 15v 19 21 23 24 25
Shrink                     9
Sigmoid                    1 6^ 13
Sign                       9 13
Sin                        7 22
Sinh                       9 22
Size                       1 13 19 21 23 24 25
Slice                      1 10^v 11v 13
Softmax                    1 11v 13^v
SoftmaxCrossEntropyLoss    12 13
Softplus                   1 22
Softsign                   1 22
SpaceToDepth               1 13 28v
Split                      1 2^ 11v 13^v 18^v
SplitToSequence            11 24
Sqrt                       1 6^ 13
Squeeze                    1 11v 13^v 21 23 24 25
StringConcat               20
StringNormalizer           10
StringSplit                20
Sub                        1 6^ 7^ 13 14
Sum                        1 6^ 8v 13
SwiGLU                     28
Swish                      24
Tan                        7 22
Tanh                       1 6^ 13
TensorScatter              24
TfIdfVectorizer            9
ThresholdedRelu            10 22
Tile                       1 6^ 13
TopK                       1 10^v 11v 24
Transpose                  1 13 21 23 24 25
Trilu                      14
Unique                     11 28
Unpack                     29
Unsqueeze                  1 11v 13^v 21 23 24 25
Upsample                   1 7^ 9^v 10^
Where                      9 16
Xor                        1 7^
"""

# A conversion leaves this import alone, so none of these steps is ever taken.
ML_DOMAIN = """
ArrayFeatureExtractor      1
Binarizer                  1
CastMap                    1
CategoryMapper             1
DictVectorizer             1
FeatureVectorizer          1
Imputer                    1
LabelEncoder               1 2 4
LinearClassifier           1
LinearRegressor            1
Normalizer                 1
OneHotEncoder              1
SVMClassifier              1
SVMRegressor               1
Scaler                     1
TreeEnsemble               5
TreeEnsembleClassifier     1 3 5
TreeEnsembleRegressor      1 3 5
ZipMap                     1
"""

# The last version of these only says that the operator is gone. Its step leads to the successor.
SUCCESSORS = {"Scatter": "ScatterElements", "Upsample": "Resize"}

# Values of string attributes that only some opsets have.
OPSETS_OF_MODE: dict[tuple[str, str], dict[str, range]] = {
    ("Pad", "mode"): {"wrap": range(19, 99)},
    ("GridSample", "mode"): {
        **dict.fromkeys(("linear", "cubic"), range(20, 99)),
        **dict.fromkeys(("bilinear", "bicubic"), range(20)),
    },
    ("Resize", "mode"): {"cubic": range(11, 99)},
    ("Resize", "coordinate_transformation_mode"): {"half_pixel_symmetric": range(19, 99)},
    **{
        (op, "reduction"): {"max": range(18, 99), "min": range(18, 99), "mean": range(29, 99)}
        for op in ("ScatterElements", "ScatterND")
    },
}

# The first opset that needs each IR version.
FIRST_OPSET_OF_IR = {
    3: 1,
    4: 9,
    5: 10,
    6: 11,
    7: 12,
    8: 15,
    9: 19,
    10: 21,
    11: 23,
    12: 24,
    13: 25,
    14: 28,
}
LOWEST_IR = 3
FIRST_IR_WITH_SPARSE = 6
FIRST_IR_WITH_FUNCTIONS = 8
FIRST_IR_WITH_DEFAULTS = 9
FIRST_IR_WITH_OVERLOADS = 10
