"""Write the fixtures with real TensorFlow and safetensors.

    python generate.py [NAME...]

Each fixture is a folder beside this script. Its expected.json says what to
open and what the real reader finds there. The checked-in files come from
TensorFlow 2.19.1, Keras 3.15 and safetensors 0.8.0.
"""

import json
import os
import pathlib
import shutil
import sys

from describe import describe  # first, because it quietens TensorFlow

import keras
import ml_dtypes
import numpy as np
import safetensors.numpy
import tensorflow as tf

FIXTURES = {}

V1_DTYPES = """bool int8 int16 int32 int64 uint8 uint16 float16 float32 float64
    complex64 complex128 qint8 quint8 qint32 string""".split()
V2_DTYPES = V1_DTYPES + """uint32 uint64 bfloat16 qint16 quint16 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4""".split()
SAFETENSORS_DTYPES = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16
    bfloat16 float32 float64 complex64 float8_e5m2 float8_e4m3fn""".split()


def fixture(make):
    """Register a function that fills the current folder and returns what to open."""
    FIXTURES[make.__name__.replace("_", "-")] = make
    return make


def sample(rng, name, shape):
    """Return a tensor of the named dtype whose values span its range."""
    dtype = tf.as_dtype(name)
    if name == "string":
        words = [b"", b"tffs", "重み".encode(), b"\x00\xff", b"long " * 40]
        picks = [words[i % len(words)] for i in range(1, int(np.prod(shape)) + 1)]
        return tf.constant(picks, tf.string, shape)
    if name == "bool":
        return tf.constant(rng.random(shape) < 0.5)
    if dtype.is_quantized:
        return tf.bitcast(sample(rng, name[1:], shape), dtype)
    if "int" in name:
        limits = ml_dtypes.iinfo(dtype.as_numpy_dtype)
        wide = np.uint64 if name == "uint64" else np.int64
        values = rng.integers(limits.min, limits.max, shape, wide, endpoint=True)
    elif dtype.is_complex:
        values = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    else:
        values = rng.normal(size=shape)
    return tf.constant(np.asarray(values).astype(dtype.as_numpy_dtype))


def every_dtype(rng, names):
    """Return (name, slice spec, value) for a matrix of each dtype, a scalar and an empty tensor."""
    parts = [(name, "", sample(rng, name, (2, 3))) for name in names]
    parts.append(("scalar", "", sample(rng, "float32", ())))
    parts.append(("empty", "", sample(rng, "float32", (0, 4))))
    return sorted(parts, key=lambda part: part[0])


def layers(rng, *indexes):
    return [
        (f"layer{i}/{name}", "", sample(rng, "float32", shape))
        for i in indexes
        for name, shape in (("bias", (4,)), ("kernel", (6, 4)))
    ]


def partitions(rng):
    """Return a table cut into rows, a matrix cut into a grid, and a whole vector."""
    table, grid = sample(rng, "float32", (10, 4)), sample(rng, "int64", (4, 6))
    parts = [("bias", "", sample(rng, "float32", (4,)))]
    for start, rows in ((0, 4), (4, 3), (7, 3)):
        parts.append(("embedding", f"10 4 {start},{rows}:-", table[start : start + rows]))
    for r in (0, 2):
        for c in (0, 3):
            parts.append(("grid", f"4 6 {r},2:{c},3", grid[r : r + 2, c : c + 3]))
    return parts


def save_v2(prefix, *shards):
    temporary = [f"{prefix}-part{i}" for i in range(len(shards))]
    for part, shard in zip(temporary, shards):
        names, specs, values = zip(*shard)
        tf.raw_ops.SaveV2(prefix=part, tensor_names=names, shape_and_slices=specs, tensors=values)
    tf.raw_ops.MergeV2Checkpoints(
        checkpoint_prefixes=temporary, destination_prefix=prefix, delete_old_dirs=False
    )
    return prefix


def save_v1(prefix, *shards):
    suffix = f"-of-{len(shards):05d}"
    for i, shard in enumerate(shards):
        names, specs, values = zip(*shard)
        file = prefix if len(shards) == 1 else f"{prefix}-{i:05d}{suffix}"
        tf.raw_ops.SaveSlices(filename=file, tensor_names=names, shapes_and_slices=specs, data=values)
    return prefix if len(shards) == 1 else f"{prefix}-?????{suffix}"


def save_safetensors(file, parts):
    arrays = {name: np.asarray(value) for name, _, value in parts}
    safetensors.numpy.save_file(arrays, file, metadata={"format": "np"})
    os.chmod(file, 0o644)
    return sum(a.nbytes for a in arrays.values())


class Dense(tf.Module):
    def __init__(self, rng, inputs, outputs, name):
        super().__init__(name=name)
        start = rng.normal(scale=inputs**-0.5, size=(inputs, outputs))
        self.kernel = tf.Variable(start, dtype=tf.float32, name=f"{name}/kernel")
        self.bias = tf.Variable(tf.zeros(outputs), name=f"{name}/bias")

    def __call__(self, x):
        return x @ self.kernel + self.bias


class Classifier(tf.Module):
    """4 inputs, 16 hidden units with ReLU, 3 classes."""

    def __init__(self, rng):
        super().__init__()
        self.hidden = Dense(rng, 4, 16, "hidden")
        self.output = Dense(rng, 16, 3, "output")

    def __call__(self, x):
        return self.output(tf.nn.relu(self.hidden(x)))

    def loss(self, x, labels):
        return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self(x)))

    def train(self, optimizer, batch, steps):
        for _ in range(steps):
            optimizer.minimize(lambda: self.loss(*batch), var_list=self.trainable_variables)


def clusters(rng, count=96):
    """Return points and labels; class k is a unit Gaussian centred at 2 on axis k."""
    labels = np.arange(count, dtype=np.int64) % 3
    return (rng.normal(size=(count, 4)) + 2 * np.eye(4)[labels]).astype(np.float32), labels


def sgd():
    return tf.compat.v1.train.GradientDescentOptimizer(0.1)


@fixture
def mlp(rng):
    model = Classifier(rng)
    model.train(sgd(), clusters(rng), 100)
    tf.train.Checkpoint(hidden=model.hidden, output=model.output).write("model")

    x, labels = clusters(rng)
    batch = {"input": x, "labels": labels, "logits": model(x), "loss": model.loss(x, labels)}
    model.train(sgd(), (x, labels), 3)
    for v in model.trainable_variables:
        batch["after_3_steps/" + v.name.removesuffix(":0")] = v.numpy()
    # One level down, so that the folder itself holds a single checkpoint.
    os.mkdir("data")
    save_safetensors("data/batch.safetensors", [(k, "", v) for k, v in batch.items()])
    return "model"


@fixture
def run(rng):
    model, batch = Classifier(rng), clusters(rng)
    optimizer = tf.compat.v1.train.MomentumOptimizer(0.05, 0.9)
    step = tf.Variable(0, dtype=tf.int64, name="step")
    root = tf.train.Checkpoint(model=model, optimizer=optimizer, step=step)
    manager = tf.train.CheckpointManager(root, ".", max_to_keep=3)
    for _ in range(3):
        model.train(optimizer, batch, 100)
        manager.save(step.assign_add(100))
    return "."


@fixture
def slots(rng):
    model, optimizer = Classifier(rng), tf.compat.v1.train.AdamOptimizer()
    model.train(optimizer, clusters(rng), 2)
    model.tied = model.hidden.kernel
    model.extras = {"a/b.c": tf.Variable("text", trainable=False)}
    model.output.owner = model  # a cycle
    return tf.train.Checkpoint(model=model, optimizer=optimizer).save("model")


@fixture
def keras_adam(rng):
    keras.utils.set_random_seed(1)
    stack = [
        keras.Input((4,)),
        keras.layers.Dense(8, activation="relu", name="hidden"),
        keras.layers.BatchNormalization(name="norm"),
        keras.layers.Dense(3, name="output"),
    ]
    model = keras.Sequential(stack, name="classifier")
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(*clusters(rng), verbose=0)
    return tf.train.Checkpoint(model=model, optimizer=model.optimizer).write("model")


@fixture
def saved_model(rng):
    tf.saved_model.save(Classifier(rng), ".")
    os.rmdir("assets")
    return "."


@fixture
def variant(rng):
    iterator = iter(tf.data.Dataset.range(10))
    next(iterator)
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    table.insert(["one"], tf.constant([1], tf.int64))
    weight = tf.Variable(sample(rng, "float32", (3,)))
    return tf.train.Checkpoint(iterator=iterator, table=table, weight=weight).write("model")


@fixture
def v2_dtypes(rng):
    return save_v2("model", every_dtype(rng, V2_DTYPES))


@fixture
def v2_sharded(rng):
    return save_v2("model", layers(rng, 0), layers(rng, 1), layers(rng, 2))


@fixture
def v2_partitioned(rng):
    return save_v2("model", partitions(rng))


@fixture
def v1_single(rng):
    return save_v1("model.ckpt", every_dtype(rng, V1_DTYPES))


@fixture
def v1_sharded(rng):
    return save_v1("model.ckpt", layers(rng, 0), layers(rng, 1))


@fixture
def v1_partitioned(rng):
    return save_v1("model.ckpt", partitions(rng))


@fixture
def safetensors_single(rng):
    save_safetensors("model.safetensors", every_dtype(rng, SAFETENSORS_DTYPES))
    return "model.safetensors"


@fixture
def safetensors_sharded(rng):
    homes, total = {}, 0
    for i in (1, 2):
        file, parts = f"model-{i:05d}-of-00002.safetensors", layers(rng, i - 1)
        total += save_safetensors(file, parts)
        homes.update({name: file for name, _, _ in parts})
    index = {"metadata": {"total_size": total}, "weight_map": homes}
    pathlib.Path("model.safetensors.index.json").write_text(json.dumps(index, indent=2) + "\n")
    return "model.safetensors.index.json"


def write_expected(target):
    found = describe(target)
    head = json.dumps({"open": target, "format": found["format"]})[:-1]
    rows = ",\n".join("  " + json.dumps(row) for row in found["tensors"])
    pathlib.Path("expected.json").write_text(f'{head}, "tensors": [\n{rows}\n]}}\n')


if __name__ == "__main__":
    here = pathlib.Path(__file__).resolve().parent
    for name in sys.argv[1:] or FIXTURES:
        make, folder = FIXTURES[name], here / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.chdir(folder)
        write_expected(make(np.random.default_rng(list(name.encode()))))
