"""Writes golden.json.gz: every op's results and gradients as TensorFlow computes them.

Run it with a Python that has TensorFlow 2.19. Tensors are stored as base64 of
their little-endian bytes.
"""

import base64
import gzip
import itertools
import json
import os
import pathlib

# TensorFlow's own kernels: oneDNN's treat NaN differently, and only on some processors.
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"

import numpy as np
import tensorflow as tf

FLOATS = ["float32", "float64"]
NUMBERS = FLOATS + ["int32", "int64"]
EDGES = [0.0, -0.0, 1.0, -2.0, 50.0, -800.0, 800.0, np.inf, -np.inf, np.nan]
RNG = np.random.default_rng(7)
CASES = []

# What TensorFlow calls each op's inputs, where that is not x and y.
INPUTS = {
    "Relu": "features", "ReluGrad": "gradients features", "Identity": "input", "StopGradient": "input",
    "SelectV2": "condition t e", "MatMul": "a b", "Sum": "input", "Mean": "input", "Max": "input", "Min": "input",
    "ArgMax": "input", "Reshape": "tensor", "ExpandDims": "input", "Slice": "input", "Split": "value",
    "GatherV2": "params indices", "Softmax": "logits", "SparseSoftmaxCrossEntropyWithLogits": "features labels",
    "StatelessRandomUniform": "seed",
}


def run(op, inputs, attrs):
    args = {k: tf.as_dtype(v) if isinstance(v, str) else v for k, v in attrs.items()}
    if op in ("AddN", "ConcatV2"):
        args["inputs" if op == "AddN" else "values"] = inputs
    else:
        args.update(zip(INPUTS.get(op, "x y").split(), inputs))
    if args.pop("all_axes", False):
        args["axis"] = list(range(inputs[0].ndim))
    if op == "ArgMax":
        args["dimension"] = args.pop("axis")
    for name, value in args.items():
        if isinstance(value, (list, tuple)) and name not in ("inputs", "values"):
            args[name] = tf.constant(value, tf.int32)
    results = getattr(tf.raw_ops, op)(**args)
    return list(results) if isinstance(results, (list, tuple)) else [results]


def encode(t):
    t = tf.convert_to_tensor(t)
    return {"dtype": t.dtype.name, "shape": list(t.shape), "data": base64.b64encode(t.numpy().tobytes()).decode()}


def encode_attr(value):
    """A list is a list of integers, a tuple a shape, and a string a dtype."""
    return {{bool: "bool", int: "int", list: "ints", tuple: "shape", str: "dtype"}[type(value)]: value}


def case(op, *inputs, gradient=True, smooth=True, **attrs):
    """Records one call. smooth says that finite differences are valid there."""
    inputs = [tf.constant(x) for x in inputs]
    sources = [x for x in inputs if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = run(op, inputs, attrs)
    record = {
        "op": op, "attrs": {k: encode_attr(v) for k, v in attrs.items()},
        "inputs": [encode(x) for x in inputs], "outputs": [encode(y) for y in outputs],
    }
    if gradient and sources and outputs[0].dtype.is_floating:
        upstream = [tf.cast(RNG.normal(size=y.shape), y.dtype) for y in outputs]
        gradients = tape.gradient(outputs, sources, upstream, unconnected_gradients="zero")
        record.update(upstream=[encode(g) for g in upstream], gradients=[encode(g) for g in gradients], smooth=smooth)
    CASES.append(record)


def rand(dtype, *shape):
    """Returns values that stay clear of zero."""
    size = RNG.uniform(0.3, 2, shape) if dtype in FLOATS else RNG.integers(1, 50, shape)
    return np.array(size * RNG.choice([-1, 1], shape)).astype(dtype)


def unary():
    for t in NUMBERS:
        for op in ("Neg", "Abs", "Sign", "Square", "Relu", "Identity", "ZerosLike", "OnesLike"):
            case(op, rand(t, 2, 3))
        case("StopGradient", rand(t, 3), smooth=False)
        for target in NUMBERS + ["bool", "bfloat16", "float16", "int8"]:
            case("Cast", rand(t, 4), DstT=target, smooth=target == "float64")
    for t in FLOATS:
        for op in ("Exp", "Log", "Sqrt", "Sigmoid", "Tanh"):
            case(op, np.abs(rand(t, 2, 3)) if op in ("Log", "Sqrt") else rand(t, 2, 3))
        for op in ("Neg", "Abs", "Sign", "Square", "Relu", "Exp", "Log", "Sqrt", "Sigmoid", "Tanh"):
            case(op, np.array(EDGES, t), gradient=False)
        for op in ("Relu", "Abs"):
            case(op, np.array([0, 1, -1], t), smooth=False)


def binary():
    pairs = [((2, 3), (2, 3)), ((2, 3), (3,)), ((), (2,)), ((2, 1, 3), (2, 1)), ((0, 3), (1, 3))]
    arithmetic = ["Add", "AddV2", "Sub", "Mul", "Div", "Maximum", "Minimum"]
    comparisons = ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"]
    for t in NUMBERS:
        for op in arithmetic + (["RealDiv", "Pow"] if t in FLOATS else []):
            for a, b in pairs if t == "float64" else pairs[3:4]:
                case(op, np.abs(rand(t, *a)) if op == "Pow" else rand(t, *a), rand(t, *b))
        values = np.array(EDGES if t in FLOATS else [np.iinfo(t).min + 1, -7, -1, 2, np.iinfo(t).max], t)
        for op in comparisons + arithmetic:
            case(op, values[:, None], values, gradient=False)
        case("AddN", rand(t, 2, 2), rand(t, 2, 2), rand(t, 2, 2))
        case("SelectV2", np.array([[True], [False]]), rand(t, 2, 3), rand(t, 3))
        case("SelectV2", np.array([True, False, True]), rand(t), rand(t, 2, 1))
    for t in FLOATS:
        case("ReluGrad", rand(t, 5), rand(t, 5))
        case("Pow", np.array([-2, 0, 3], t), np.array(2, t), smooth=False)
        for op in ("Maximum", "Minimum"):
            case(op, np.array([1, 2, 3], t), np.array(2, t), smooth=False)


def matmul():
    for t, ta, tb in itertools.product(NUMBERS, (False, True), (False, True)):
        a, b = (3, 2) if ta else (2, 3), (4, 3) if tb else (3, 4)
        case("MatMul", rand(t, *a), rand(t, *b), transpose_a=ta, transpose_b=tb)
        case("BatchMatMulV2", rand(t, 2, 1, *a), rand(t, 2, *b), adj_x=ta, adj_y=tb)
    for t in FLOATS:
        case("BatchMatMulV2", rand(t, 2, 2, 3), rand(t, 3, 2))
        case("MatMul", rand(t, 2, 0), rand(t, 0, 3))
        case("MatMul", np.array([[0, 1]], t), np.array([[np.nan, np.inf, 1], [1, 1, 1]], t), gradient=False)


def reductions():
    for t, op in itertools.product(NUMBERS, ("Sum", "Mean", "Max", "Min")):
        case(op, rand(t, 2, 3), all_axes=True)
        case(op, rand(t, 2, 3, 2), axis=[0, -1], keep_dims=True)
        case(op, rand(t, 2, 0), axis=[1], gradient=False)
        if t == "float64":
            for axes in ([], [0], [1], [-1]):
                case(op, rand(t, 2, 3, 2), axis=axes)
            case(op, rand(t), all_axes=True)
            case(op, np.array([[1, 3, 3], [2, 2, 2]], t), axis=[1], smooth=False)
            case(op, np.array([[1, np.nan, 2], [np.inf, 0, 1]], t), axis=[1], gradient=False)
    case("Mean", np.full(2, 2**31 - 1, "int32"), all_axes=True)
    for t, axis in itertools.product(NUMBERS, (0, 1, -1)):
        case("ArgMax", rand(t, 2, 4, 3), axis=axis)
    case("ArgMax", np.array([[1, 3, 3], [np.nan, 1, 2], [1, np.nan, 0], [-np.inf] * 3], "float32"), axis=1)


def arrays():
    for t in NUMBERS + ["int8", "float16", "complex128"]:
        more = {"gradient": t in FLOATS}
        case("Reshape", rand(t, 2, 3, 2), shape=[3, -1], **more)
        case("ExpandDims", rand(t, 2, 3), axis=-2, **more)
        case("Transpose", rand(t, 2, 3, 4), perm=[1, 2, 0], **more)
        case("Transpose", rand(t, 2, 1, 3, 2), perm=[2, 1, 0, 3], **more)
        case("Slice", rand(t, 3, 4, 2), begin=[1, 1, 0], size=[-1, 2, 2], **more)
        case("ConcatV2", rand(t, 2, 1), rand(t, 2, 0), rand(t, 2, 3), axis=-1, **more)
        case("Split", rand(t, 2, 6), axis=1, num_split=3, **more)
        case("GatherV2", rand(t, 4, 2), np.array([[3, 0], [3, 1]], "int64"), axis=0, **more)
        case("GatherV2", rand(t, 2, 3, 2), np.array([2, 2, 0], "int32"), axis=1, **more)
    case("Reshape", rand("float64", 1, 1), shape=[])
    case("Reshape", rand("float64", 0, 3), shape=[0, -1])
    case("Slice", rand("float64", 3), begin=[3], size=[0])
    case("GatherV2", rand("float64", 2, 3), np.array(1, "int32"), axis=-1)


def softmax():
    for t, labels in zip(FLOATS, ("int32", "int64")):
        case("Softmax", rand(t, 2, 2, 3))
        case("Softmax", np.array([[1000, 1001, -np.inf], [np.nan, 0, 0]], t), gradient=False)
        op = "SparseSoftmaxCrossEntropyWithLogits"
        case(op, rand(t, 3, 4), np.array([3, 0, 1], labels))
        case(op, np.array([[1000, -1000, 0], [-np.inf, 1, 2]], t), np.array([1, 1], labels), gradient=False)


def random():
    for t, seed in zip(FLOATS, (np.array([1, -2], "int32"), np.array([2**40, 5], "int64"))):
        case("StatelessRandomUniform", seed, shape=(3, 3), dtype=t)
        attrs = {"shape": (7,), "dtype": t, "seed": int(seed[0]), "seed2": int(seed[1])}
        case("RandomUniform", **attrs)
        CASES[-1]["again"] = [encode(y) for y in run("RandomUniform", [], attrs)]


def main():
    for group in (unary, binary, matmul, reductions, arrays, softmax, random):
        group()
    path = pathlib.Path(__file__).with_name("golden.json.gz")
    path.write_bytes(gzip.compress(json.dumps(CASES).encode(), mtime=0))
    print(len(CASES), "cases")


main()
