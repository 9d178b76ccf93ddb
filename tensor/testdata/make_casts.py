"""Writes casts.json.gz: conversions as TensorFlow and ml_dtypes compute them.

Run it with a Python that has TensorFlow 2.19. TensorFlow's Cast answers for
each pair of dtypes that it supports, and ml_dtypes for the rest. Tensors are
stored as base64 of their little-endian bytes.
"""

import base64
import gzip
import json
import pathlib
import warnings

import ml_dtypes
import numpy as np
import tensorflow as tf

FLOAT8 = ["float8_e5m2", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz", "float8_e5m2fnuz"]
FLOATS = ["float64", "float32", "float16", "bfloat16"] + FLOAT8
INTEGERS = [sign + "int" + str(bits) for bits in (4, 8, 16, 32, 64) for sign in ("", "u")]
NAMES = FLOATS + INTEGERS + ["bool", "complex64", "complex128"]
RNG = np.random.default_rng(1)


def dtype(name):
    return np.dtype(getattr(ml_dtypes, name, name))


def ties(name):
    """Returns the midpoints between neighbouring values of a narrow float."""
    if name in FLOAT8:
        codes = np.arange(127, dtype=np.uint8)
    else:
        codes = np.array([0, 1, 2, 0x3FF, 0x400, 0x3C00, 0x3C01, 0x3F80, 0x3F81, 0x7BFE, 0x7F7E], np.uint16)
    low, high = (c.view(dtype(name)).astype(np.float64) for c in (codes, codes + 1))
    return np.concatenate([(low + high) / 2, high + (high - low) / 2])


def samples(name):
    t = dtype(name)
    if name == "bool":
        return np.array([False, True])
    if name in ("int4", "uint4"):
        return np.arange(16, dtype=np.uint8).view(t)
    if t.itemsize == 1:
        return np.arange(256, dtype=np.uint8).view(t)
    if name in INTEGERS:
        edges = [s * (1 << b) + d for b in (0, 3, 7, 8, 11, 15, 16, 24, 31, 32, 53, 62) for d in (-1, 0, 1) for s in (1, -1)]
        return np.array(edges + [(1 << 60) + (1 << 36) + 1, -(1 << 63)], np.int64).astype(t)
    if name.startswith("complex"):
        return np.array([0, 1j, 1.5 - 2j, -3.25 + 1j, 0.1, 100.7 + 0.1j], t)
    special = [0, np.inf, np.nan, 1e-45, 1e-300, 1e300, 0.1, 2.9, 7.5, 127.9, 255.5, 2.0**31, 2.0**63]
    middles = np.unique(np.concatenate([ties(n) for n in FLOATS[2:]])).astype(t)
    bits = middles.view("u%d" % t.itemsize)
    near = np.concatenate([(bits - 1).view(t), middles, (bits + 1).view(t)])
    return np.concatenate([np.array(special).astype(t), -np.array(special).astype(t), near, -near[::7]])


def cast(x, name):
    try:
        return tf.raw_ops.Cast(x=tf.constant(x), DstT=tf.as_dtype(dtype(name))).numpy(), "tensorflow"
    except (tf.errors.OpError, TypeError, ValueError):
        pass
    x = x.real if x.dtype.kind == "c" else x
    try:
        return x.astype(dtype(name)), "ml_dtypes"
    except TypeError:  # No direct cast between two narrow types; float32 holds both exactly.
        return x.astype(np.int8 if "int4" in x.dtype.name else np.float32).astype(dtype(name)), "ml_dtypes"


def encode(x):
    return base64.b64encode(x.tobytes()).decode()


def main():
    warnings.simplefilter("ignore")
    sources = []
    for source in NAMES:
        x = samples(source)
        results = []
        for target in NAMES:
            if target != source:
                y, judge = cast(x, target)
                results.append({"dtype": target, "judge": judge, "data": encode(y)})
        sources.append({"dtype": source, "data": encode(x), "results": results})
    path = pathlib.Path(__file__).with_name("casts.json.gz")
    path.write_bytes(gzip.compress(json.dumps(sources).encode(), mtime=0))


main()
