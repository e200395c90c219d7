"""Defines small ONNX graphs for the importer's tests, in ONNX's text syntax. Each takes `x` and gives `y`."""

import numpy as np
import onnx

from onnx_replay import session
from sb2jvm.graph.importer import declared_shape
from sb2jvm.policy.description import Policy
from sb2jvm.policy.heads import ContinuousHead
from sb2jvm.policy.layers import Branches, Select
from sb2jvm.policy.spaces import Box

ROWS = 5


def model_of(shape, body, opset=16, /, kind="float", more_inputs="", **constants):
    """Builds an ONNX model from text. A constant that is given as a tuple becomes random floats of that shape."""
    inputs = ", ".join(filter(None, [f"{kind}[{','.join(map(str, shape))}] x", more_inputs]))
    header = f'<ir_version: 8, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => (float y) {{ {body} }}")
    model.graph.output[0].ClearField("type")
    random = np.random.default_rng(0)
    for name, value in constants.items():
        array = random.normal(0, 0.7, value) if isinstance(value, tuple) else np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def rows_for(model):
    """Returns random inputs for an ONNX model, and ONNX Runtime's result for each input."""
    shape, original = declared_shape(model.graph.input[0]), session(model.SerializeToString())
    rows = np.random.default_rng(1).normal(size=(ROWS, *shape)).astype(np.float32)
    results = [original.run(["y"], {"x": row})[0].ravel() for row in rows]
    return rows.reshape(ROWS, -1), np.array(results, np.float32)


def policy_of(*layers):
    """Returns a policy that runs each imported network on its own slice of the observation, and joins the results."""
    ends = np.cumsum([layer.graph.inputs["obs"] for layer in layers]).tolist()
    chains = [[Select(range(start, end)), layer] for start, end, layer in zip([0, *ends], ends, layers, strict=False)]
    spaces = Box.from_shape((ends[-1],)), Box.from_shape((sum(sum(layer.sizes) for layer in layers),))
    return Policy("a test", "graphs", *spaces, [], [Branches(chains)], [ContinuousHead([])])


ROW, TABLE, IMAGE = ["batch", 6], ["batch", 3, 4], ["batch", 4, 7, 6]
FUNCTIONS = ("Softsign", "Softplus", "Selu", "Elu<alpha=0.5>", "LeakyRelu<alpha=0.2>", "Erf", "Ceil", "Reciprocal")
ACTIVATIONS = ("HardSigmoid<alpha=0.3>", "HardSwish", "Celu<alpha=2.0>", "Dropout")
REDUCTIONS = ("Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
POOLS = (
    "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>",
    "MaxPool<kernel_shape=[2,3], strides=[2,2], ceil_mode=1>",
    'MaxPool<kernel_shape=[2,2], auto_pad="SAME_LOWER">',
    "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>",
    "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>",
    "AveragePool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>",
    "GlobalAveragePool",
    "GlobalMaxPool",
    "DepthToSpace<blocksize=2>",
)
ALONG_AN_AXIS = ("Softmax", "Softmax<axis=1>", "LogSoftmax", "LogSoftmax<axis=1>", "ArgMax<axis=1>", "ArgMin<axis=2>")
VOLUME = ["batch", 2, 5, 4, 6]
VOLUME_POOLS = (
    "MaxPool<kernel_shape=[2,3,2], strides=[2,1,2], pads=[1,1,0,0,1,0], ceil_mode=1>",
    "AveragePool<kernel_shape=[3,2,3], strides=[2,2,1], pads=[1,0,1,1,0,1]>",
    "AveragePool<kernel_shape=[3,2,3], pads=[1,0,1,1,0,1], count_include_pad=1>",
)
RESIZES = (
    'mode="linear"',
    'mode="linear", coordinate_transformation_mode="align_corners"',
    'mode="linear", coordinate_transformation_mode="asymmetric"',
    'mode="linear", antialias=1, exclude_outside=1',
    'mode="cubic"',
)
# This graph fragment computes indices `i` from -2 to 1, many of which are equal.
INDICES = "f = Floor(x) c = Clip(f, least, most) i = Cast<to=7>(c)"
INDEX_BOUNDS = {"least": -2.0, "most": 1.0}
# This graph fragment computes `m`, which is -infinity wherever x is negative, like masked logits.
MASKED = "r = Relu(x) m = Log(r)"
JOIN = "a = Flatten<axis=0>(all) b = Flatten<axis=0>(last) y = Concat<axis=1>(a, b)"

SUPPORTED = {
    **{op: model_of(ROW, f"y = {op}(x)") for op in FUNCTIONS + ACTIVATIONS},
    **{op: model_of(IMAGE, f"y = {op}(x)") for op in POOLS},
    **{f"{op} {opset}": model_of(TABLE, f"y = {op}(x)", opset) for op in ALONG_AN_AXIS for opset in (9, 16)},
    **{f"Reduce{op}": model_of(TABLE, f"y = Reduce{op}<axes=[1], keepdims=0>(x)") for op in REDUCTIONS},
    **{op: model_of(ROW, f"y = {op}(x, w)", w=(6,)) for op in ("PRelu", "Less", "GreaterOrEqual", "Mean")},
    **{
        op: model_of(ROW, f"a = Less(x, w) b = Greater(x, z) y = {op}(a, b)", w=(6,), z=0.0)
        for op in ("And", "Or", "Xor")
    },
    **{
        f"Pad {mode}": model_of(TABLE, f'y = Pad<mode="{mode}">(x, p, v)', p=[0, 1, 2, 0, 0, 1], v=1.5)
        for mode in ("constant", "reflect", "edge")
    },
    "Pad 9": model_of(TABLE, "y = Pad<pads=[0,1,0,0,0,2], value=2.0>(x)", 9),
    "Gelu": model_of(ROW, 'a = Gelu(x) b = Gelu<approximate="tanh">(a) y = Mish(b)', 20),
    "Clip 9": model_of(ROW, "y = Clip<min=-0.5>(x)", 9),
    "Clip": model_of(ROW, 'y = Clip(x, "", top)', top=0.3),
    "Pow": model_of(ROW, "a = Pow(x, two) y = Pow(a, other)", two=2.0, other=1.5),
    "sum of all": model_of(TABLE, "s = ReduceSum<keepdims=0>(x) y = Div(x, s)"),
    "axes as an input": model_of(TABLE, "y = ReduceMean(x, axes)", 18, axes=[-1]),
    "broadcasting": model_of(TABLE, "a = Unsqueeze(x, one) b = Unsqueeze(x, two) y = Sub(a, b)", one=[1], two=[2]),
    "masked fill": model_of(ROW, "m = Where(keep, x, low) y = Softmax(m)", keep=[True, False] * 3, low=-np.inf),
    "integers": model_of(
        ROW,
        "s = Mul(x, ten) i = Cast<to=7>(s) d = Div(i, three) b = Cast<to=9>(d) y = Where(b, d, i)",
        ten=10.0,
        three=3,
    ),
    "OneHot": model_of(ROW, "i = Cast<to=7>(x) y = OneHot<axis=1>(i, depth, values)", depth=4, values=[-1.0, 2.0]),
    "Gather": model_of(TABLE, "y = Gather<axis=2>(x, i)", i=[[3, 0], [-1, 1]]),
    "Gather by the row": model_of(TABLE, "i = ArgMax<axis=1>(x) y = Gather<axis=1>(x, i)"),
    "GatherElements": model_of(ROW, "y = GatherElements<axis=1>(x, i)", i=[[5, 0, 2]]),
    "ScatterND": model_of([1, 3], "y = ScatterND(w, i, x)", w=(2, 3), i=[[1]]),
    "Slice 9": model_of(TABLE, "y = Slice<axes=[2,1], starts=[-3,1], ends=[99,2]>(x)", 9),
    "Slice backwards": model_of(ROW, "y = Slice(x, a, b, axes, step)", a=[-1], b=[-9], axes=[1], step=[-2]),
    "Split": model_of(ROW, "a, b = Split<axis=1>(x, parts) y = Concat<axis=-1>(b, w, a)", parts=[2, 4], w=(1, 2)),
    "Split 9": model_of(ROW, "a, b = Split<axis=1>(x) y = Concat<axis=-1>(b, a)", 9),
    "Tile": model_of(TABLE, "y = Tile(x, times)", times=[1, 2, 2]),
    "Expand": model_of(ROW, "y = Expand(x, shape)", shape=[2, 3, 1]),
    "Trilu": model_of(TABLE, "y = Trilu(x)"),
    "Resize": model_of([1, 1, 2, 3], 'y = Resize(x, "", scales)', scales=[1.0, 1.0, 2.0, 2.0]),
    "shape arithmetic": model_of(
        TABLE,
        "s = Shape(x) n = Gather(s, first) t = Concat<axis=0>(n, rest) "
        "f = Reshape(x, t) z = ConstantOfShape(t) y = Concat<axis=1>(f, z)",
        first=[0],
        rest=[12],
    ),
    "a batch of one baked in": model_of([1, 3, 4], "t = Transpose<perm=[2,0,1]>(x) y = Reshape(t, s)", s=[1, 12]),
    "Gemm": model_of(ROW, "y = Gemm<alpha=0.5, beta=2.0, transB=1>(x, w, b)", w=(3, 6), b=(3,)),
    "Gemm of columns": model_of(ROW, "y = Gemm<transA=1>(x, w)", w=(1, 2)),
    "dense on entities": model_of(TABLE, "p = MatMul(x, w) y = Add(b, p)", w=(4, 5), b=(5,)),
    "a bias along the other axis": model_of(TABLE, "p = MatMul(x, w) y = Add(p, b)", w=(4, 3), b=(3, 1)),
    "weights on the left": model_of(TABLE, "p = MatMul(w, x) y = MatMul(p, v)", w=(2, 3), v=(4,)),
    "attention": model_of(IMAGE, "k = Transpose<perm=[0,1,3,2]>(x) s = MatMul(x, k) a = Softmax(s) y = MatMul(a, x)"),
    "Einsum": model_of(IMAGE, 'y = Einsum<equation="bihd,bjhd->bijh">(x, x)'),
    "Conv": model_of(IMAGE, "y = Conv<group=2, dilations=[2,1], pads=[1,0,2,1]>(x, w, b)", w=(6, 2, 2, 3), b=(6,)),
    "Conv same": model_of(IMAGE, 'y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)', w=(2, 4, 3, 3)),
    "Conv1d": model_of(TABLE, "c = Conv<pads=[1,1]>(x, w) y = MaxPool<kernel_shape=[2]>(c)", w=(2, 3, 3)),
    "Conv on each frame": model_of(IMAGE, "f = Reshape(x, s) y = Conv(f, w)", s=[-1, 2, 7, 6], w=(3, 2, 3, 3)),
    **{
        f"BatchNormalization {opset}": model_of(
            IMAGE, "y = BatchNormalization(x, g, b, m, v)", opset, g=(4,), b=(4,), m=(4,), v=[0.5, 1, 2, 3]
        )
        for opset in (9, 16)
    },
    "InstanceNormalization": model_of(IMAGE, "y = InstanceNormalization(x, g, b)", g=(4,), b=(4,)),
    "LayerNormalization": model_of(TABLE, "y = LayerNormalization<axis=1>(x, g, b)", 17, g=(3, 4), b=(3, 4)),
    "LSTM": model_of(
        [3, 1, 4],
        f'all, h, last = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, bias, "", h0, c0) {JOIN}',
        w=(2, 8, 4),
        r=(2, 8, 2),
        bias=(2, 16),
        h0=(2, 1, 2),
        c0=(2, 1, 2),
    ),
    **{
        f"GRU {linear}": model_of(
            [2, 3, 4],
            f"all, last = GRU<hidden_size=2, linear_before_reset={linear}>(x, w, r, bias) {JOIN}",
            w=(1, 6, 4),
            r=(1, 6, 2),
            bias=(1, 12),
        )
        for linear in (0, 1)
    },
    "If": model_of(
        ROW,
        "y = If(yes) <then_branch = a () => (float[1,6] t) { t = Tanh(x) }, "
        "else_branch = b () => (float[1,6] e) { e = Exp(x) }>",
        yes=True,
    ),
    "Round": model_of(
        ROW, "q = Mul(x, two) f = Floor(q) h = Div(f, two) all = Concat<axis=1>(x, h) y = Round(all)", two=2.0
    ),
    "Mod": model_of(ROW, "t = Mul(x, ten) i = Cast<to=7>(t) m = Mod(i, n) y = Cast<to=1>(m)", ten=10.0, n=3),
    "IsNaN and IsInf": model_of(
        ROW, "n = IsNaN(x) l = Relu(x) big = Log(l) i = IsInf(big) either = Or(n, i) y = Where(either, x, big)"
    ),
    "RNN": model_of(
        [2, 3, 4], f"all, last = RNN<hidden_size=2>(x, w, r, bias) {JOIN}", w=(1, 2, 4), r=(1, 2, 2), bias=(1, 4)
    ),
    "ScatterElements that adds": model_of(
        [1, 6], 'y = ScatterElements<axis=1, reduction="add">(base, to, x)', base=(1, 4), to=[[0, 2, 2, -1, 0, 2]]
    ),
    **{op: model_of(ROW, f"t = Tanh(x) y = {op}(t)") for op in ("Asin", "Acos", "Tan", "Sinh", "Cosh", "Atanh")},
    "Atan": model_of(TABLE, "r = Relu(x) s = Div(w, r) y = Atan(s)", w=(3, 4)),
    "NaN to a number": model_of(
        ROW,
        "s = Sqrt(x) small = LessOrEqual(s, one) i = IsInf(s) n = IsNaN(s) "
        "a = Where(n, one, s) b = Where(small, two, a) y = Where(i, one, b)",
        one=1.0,
        two=2.0,
    ),
    "a NaN is not itself": model_of(ROW, "s = Log(x) e = Equal(s, s) y = Where(e, s, x)"),
    "Clip by the row": model_of(ROW, 'm = ReduceMean<keepdims=0>(x) y = Clip(x, "", m)'),
    **{
        f"CumSum {attributes}": model_of([1, 7, 2], f"y = CumSum<{attributes}>(x, axis)", axis=-2)
        for attributes in ("reverse=0", "reverse=1, exclusive=1")
    },
    **{
        f"TopK {attributes}": model_of(
            TABLE,
            f"{MASKED} v, i = TopK<{attributes}>(m, k) f = Cast<to=1>(i) e = Exp(v) y = Concat<axis=1>(e, f)",
            k=[3],
        )
        for attributes in ("axis=-1", "axis=1, largest=0")
    },
    "GatherElements by the row": model_of(
        TABLE, f"{INDICES} y = GatherElements<axis=1>(w, i)", w=(1, 2, 5), **INDEX_BOUNDS
    ),
    "Gather beside an infinity": model_of(ROW, f"{MASKED} i = ArgMax<axis=1>(x) g = Gather<axis=1>(m, i) y = Exp(g)"),
    "GatherND by the row": model_of([1, 3, 2], f"{INDICES} y = GatherND(w, i)", w=(2, 3, 2), **INDEX_BOUNDS),
    **{
        f"ScatterElements by the row, {reduction}": model_of(
            TABLE,
            f'{INDICES} y = ScatterElements<axis=2, reduction="{reduction}">(w, i, x)',
            18,
            w=(1, 3, 3),
            **INDEX_BOUNDS,
        )
        for reduction in ("none", "add", "max", "min")
    },
    "ScatterND by the row": model_of(
        [4, 2], f'{INDICES} y = ScatterND<reduction="add">(w, i, u)', w=(2, 3, 2), u=(4, 2), **INDEX_BOUNDS
    ),
    "ScatterElements that keeps the least": model_of(
        [1, 6], 'y = ScatterElements<axis=1, reduction="min">(base, to, x)', 18, base=(1, 4), to=[[0, 2, 2, -1, 0, 2]]
    ),
    **{
        f"Resize {attributes}": model_of(IMAGE, f'y = Resize<{attributes}>(x, "", "", s)', 18, s=[1, 4, 3, 11])
        for attributes in RESIZES
    },
    "Upsample": model_of(IMAGE, 'y = Upsample<mode="linear">(x, s)', 9, s=[1.0, 1.0, 2.0, 1.5]),
    **{op: model_of(VOLUME, f"y = {op}(x)") for op in VOLUME_POOLS},
    "Conv3d": model_of(
        VOLUME,
        "y = Conv<group=2, strides=[2,1,2], dilations=[2,1,1], pads=[1,0,1,2,1,1]>(x, w, b)",
        w=(4, 1, 2, 3, 2),
        b=(4,),
    ),
    "Einsum with an ellipsis": model_of(IMAGE, 'y = Einsum<equation="...id,...jd->...ij">(x, x)'),
    "an operator that ONNX defines by others": model_of(ROW, "y = Shrink<bias=0.2>(x)", 18),
    "sequences": model_of(
        TABLE,
        "parts = SplitToSequence<axis=1, keepdims=0>(x) last = SequenceAt(parts, end) "
        "more = SequenceInsert(parts, last, one) y = ConcatFromSequence<axis=2, new_axis=1>(more)",
        end=-1,
        one=1,
    ),
    "ReduceProd": model_of(TABLE, "y = ReduceProd<axes=[1,2]>(x)"),
    "Scan": model_of(
        TABLE,
        "steps = Transpose<perm=[1,0,2]>(x) last, all = Scan(start, steps) <num_scan_inputs=1, body = b "
        "(float[1,4] h, float[1,4] item) => (float[1,4] next, float[1,4] shown) "
        "{ next = Add(h, item) shown = Tanh(next) }> y = Mul(all, last)",
        start=(1, 4),
    ),
    "Loop": model_of(
        ROW,
        "last, all = Loop(n, yes, x) <body = b (int64 i, bool go, float[1,6] h) "
        "=> (bool again, float[1,6] next, float[1,6] shown) "
        f"{{ again = Identity(go) next = Add(h, x) shown = Tanh(next) }}> {JOIN}",
        n=3,
        yes=True,
    ),
}

SUPPORTED["a function of the model"] = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["": 18, "own": 1]>
    g (float[1,6] x) => (float[1,6] y) { y = own.Leak<slope=0.3>(x) }
    <domain: "own", opset_import: ["": 18]>
    Leak <slope> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
""")

FOREIGN = {
    "Asinh": model_of(TABLE, "t = Transpose(x) d = Cast<to=11>(t) f = Cast<to=1>(d) y = Asinh(f)", 9),
    "ConvTranspose": model_of([1, 2, 3, 3], "y = ConvTranspose(x, w)", w=(2, 1, 2, 2)),
}

REFUSED = {
    "random, since it uses RandomNormalLike": model_of(ROW, "y = RandomNormalLike(x)"),
    "random, since it uses Dropout": model_of(ROW, "y = Dropout(x, rate, yes)", rate=0.5, yes=True),
    "com.example.Magic": model_of(ROW, "y = com.example.Magic(x)"),
    "Hardmax in a way": model_of([6], "y = Hardmax<axis=0>(x)"),
    "shape depends on the observation": model_of(ROW, "y = NonZero(x)"),
    "Reshape with an input 1": model_of(
        ROW, "i = ArgMax<axis=1>(x) z = Sub(i, i) s = Add(z, n) f = Squeeze(s, first) y = Reshape(x, f)", n=6, first=[0]
    ),
    "condition that depends": model_of(
        [1], "c = Less(x, x) y = If(c) <then_branch = a () => (float[1] x) {}, else_branch = b () => (float[1] x) {}>"
    ),
    "Conv with more than three": model_of([1, 1, 2, 2, 2, 2], "y = Conv(x, w)", w=(1, 1, 2, 2, 2, 2)),
    "stride or a count below 1": model_of(IMAGE, "y = MaxPool<kernel_shape=[2,2], strides=[0,0]>(x)"),
    "LSTM with the attribute clip": model_of(
        [1, 1, 4], "y = LSTM<hidden_size=2, clip=1.0>(x, w, r)", w=(1, 8, 4), r=(1, 8, 2)
    ),
    "ConstantOfShape has 1,000,000,000,000 numbers": model_of(
        ROW, "c = ConstantOfShape(s) t = ReduceSum(c) y = Add(x, t)", s=[10**6, 10**6]
    ),
    "MatMul does not run": model_of(ROW, "y = MatMul(x, w)", w=(5, 2)),
    "NaN or infinity": model_of(ROW, "y = Mul(x, w)", w=np.nan),
    "opset 6": model_of(ROW, "y = Tanh(x)", 6),
}
