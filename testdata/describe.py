"""Describe checkpoints as TensorFlow and safetensors see them.

    python describe.py PATH...

prints one JSON line for each PATH: its format, and the name, dtype, shape and
SHA-256 of every tensor, sorted by name. `tffs ckpt ls --json --sha256` prints
the same fields.

The digest is taken over the little-endian, row-major elements. A 4-bit element
counts as one byte with its high half clear, and a string as its 8-byte length
followed by its bytes. A variant has no digest.
"""

import hashlib
import json
import os
import pathlib
import sys

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("NO_GCE_CHECK", "true")

import numpy as np
import safetensors
import tensorflow as tf

DTYPE_NAMES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


def element_bytes(value, dtype):
    """Return the bytes that the digest of a restored value covers."""
    if dtype == tf.string:
        items = np.asarray(value, dtype=object).reshape(-1)
        return b"".join(len(item).to_bytes(8, "little") + item for item in items)
    data = np.asarray(value).tobytes()
    return bytes(b & 15 for b in data) if dtype.name.endswith("int4") else data


def row(name, dtype, shape, data):
    digest = None if data is None else hashlib.sha256(data).hexdigest()
    return {"name": name, "dtype": dtype, "shape": list(shape), "sha256": digest}


def tensorflow_rows(prefix):
    listing = tf.train.load_checkpoint(prefix)
    dtypes = listing.get_variable_to_dtype_map()
    for name, shape in listing.get_variable_to_shape_map().items():
        dtype, data = dtypes[name], None
        if dtype != tf.variant:
            # Unlike the listing's get_tensor, the op reads every V1 tensor.
            (value,) = tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=[name], shape_and_slices=[""], dtypes=[dtype]
            )
            data = element_bytes(value.numpy(), dtype)
        yield row(name, dtype.name, shape, data)


def safetensors_rows(path):
    if path.suffix == ".json":
        homes = json.loads(path.read_bytes())["weight_map"]
        for shard in set(homes.values()):
            for found in safetensors_rows(path.with_name(shard)):
                assert homes.pop(found["name"]) == shard
                yield found
        assert not homes, f"in the index but in no shard: {sorted(homes)}"
        return
    for name, t in safetensors.deserialize(path.read_bytes()):
        yield row(name, DTYPE_NAMES[t["dtype"]], t["shape"], t["data"])


def describe(path):
    """Describe a prefix, a V1 file or pattern, a safetensors file or index, or a folder."""
    path = pathlib.Path(path)
    if ".safetensors" in path.suffixes:
        kind, rows = "safetensors", safetensors_rows(path)
    else:
        if (path / "saved_model.pb").exists():
            path = path / "variables" / "variables"
        elif path.is_dir():
            path = tf.train.latest_checkpoint(str(path))
        kind = "tf-v2" if os.path.exists(f"{path}.index") else "tf-v1"
        rows = tensorflow_rows(str(path))
    return {"format": kind, "tensors": sorted(rows, key=lambda r: r["name"].encode())}


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        print(json.dumps(describe(argument)))
