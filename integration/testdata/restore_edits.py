"""Restore checkpoints that tffs edited, and compare them with their sources.

    python restore_edits.py FIXTURES EDITED
"""

import os
import sys

from generate import Classifier  # first, because it quietens TensorFlow

import keras
import numpy as np
import safetensors.numpy
import tensorflow as tf

FIXTURES, EDITED = sys.argv[1:]
os.chdir(EDITED)


def check(function):
    function()
    print("restored", function.__name__)


def equal(got, want):
    got, want = list(got), list(want)
    assert len(got) == len(want) > 0
    for g, w in zip(got, want):
        np.testing.assert_array_equal(np.asarray(g), np.asarray(w))


def classifier(seed=0):
    return Classifier(np.random.default_rng(seed))


def keras_model(compiled):
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(8), keras.layers.BatchNormalization(), keras.layers.Dense(3)])
    if compiled:
        model.compile("adam", "mse")
        model.optimizer.build(model.trainable_variables)
    return model


def keras_source():
    model = keras_model(True)
    tf.train.Checkpoint(model=model, optimizer=model.optimizer).read(f"{FIXTURES}/keras-adam/model").assert_consumed()
    return model


@check
def stripped_keras():
    alone, training = keras_model(False), keras_model(True)
    tf.train.Checkpoint(model=alone).read("keras-stripped").assert_consumed()
    tf.train.Checkpoint(model=training, optimizer=training.optimizer).read("keras-stripped").assert_nontrivial_match()
    equal(alone.weights, keras_source().weights)
    equal(training.weights, alone.weights)
    assert training.optimizer.iterations.numpy() == 0


@check
def renamed_keras():
    model = keras_model(False)
    tf.train.Checkpoint(net=model).read("keras-renamed").assert_consumed()
    equal(model.weights, keras_source().weights)


def tied_model(seed):
    model = classifier(seed)
    model.tied, model.output.owner = model.hidden.kernel, model
    model.extras = {"a/b.c": tf.Variable("", trainable=False)}
    return model


def weights_and_slots(model, optimizer=None, bias="bias"):
    weights = [getattr(layer, name) for layer in (model.hidden, model.output) for name in ("kernel", bias)]
    slots = [optimizer.get_slot(w, name) for w in weights for name in ("m", "v")] if optimizer else []
    return weights + slots + [model.extras["a/b.c"]]


def slots_source():
    model, optimizer = tied_model(1), tf.compat.v1.train.AdamOptimizer()
    tf.train.Checkpoint(model=model, optimizer=optimizer).restore(f"{FIXTURES}/slots/model-1").expect_partial()
    return model, optimizer


@check
def stripped_slots():
    model = tied_model(2)
    tf.train.Checkpoint(model=model).restore("slots-stripped").assert_consumed()
    equal(weights_and_slots(model), weights_and_slots(slots_source()[0]))


@check
def renamed_slots():
    model, optimizer = tied_model(2), tf.compat.v1.train.AdamOptimizer()
    for layer in (model.hidden, model.output):
        layer.offset = layer.bias
        del layer.bias
    optimizer._create_slots(list(model.trainable_variables))
    tf.train.Checkpoint(net=tf.train.Checkpoint(trunk=model), optimizer=optimizer).restore("slots-renamed").assert_consumed()
    equal(weights_and_slots(model, optimizer, "offset"), weights_and_slots(*slots_source()))


@check
def selected():
    source, model = classifier(1), classifier(2)
    tf.train.Checkpoint(model=source).restore(f"{FIXTURES}/run/ckpt-300").expect_partial()
    del model.hidden
    tf.train.Checkpoint(model=model, optimizer=tf.compat.v1.train.MomentumOptimizer(0.1, 0.9)).read("run-output").assert_consumed()
    equal(model.variables, source.output.variables)


def read_mlp(prefix, dtype=tf.float32):
    model = classifier()
    for layer in (model.hidden, model.output):
        layer.kernel, layer.bias = (tf.Variable(tf.zeros(v.shape, dtype), name=v.name[:-2]) for v in (layer.kernel, layer.bias))
    tf.train.Checkpoint(hidden=model.hidden, output=model.output).read(prefix).assert_consumed()
    return model.variables


MLP = read_mlp(f"{FIXTURES}/mlp/model")


@check
def cast():
    equal(read_mlp("mlp-half", tf.bfloat16), [tf.cast(v, tf.bfloat16) for v in MLP])


@check
def to_safetensors():
    arrays = safetensors.numpy.load_file("mlp.safetensors")
    equal([arrays.pop(v.name.removesuffix(":0")) for v in MLP], MLP)
    assert not arrays


@check
def from_safetensors():
    equal(read_mlp("mlp-again"), MLP)


def by_name(prefix):
    dtypes = sorted(tf.train.load_checkpoint(prefix).get_variable_to_dtype_map().items())
    names = [name for name, _ in dtypes]
    return names + tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=[d for _, d in dtypes])


@check
def between_versions():
    equal(by_name("from-v1"), by_name(f"{FIXTURES}/v1-partitioned/model.ckpt"))
    equal(by_name("to-v1"), by_name(f"{FIXTURES}/v2-partitioned/model"))
    equal(by_name("copied"), by_name(f"{FIXTURES}/v2-sharded/model"))
