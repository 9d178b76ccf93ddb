"""Prints the nanoseconds that TensorFlow's eager mode takes for the work in bench_test.go."""

import sys
import timeit

import tensorflow as tf


def step():
    shapes = [(10, 19), (19,), (19, 14), (14,), (14, 4), (4,)]
    weights = [tf.Variable(tf.random.uniform(shape, seed=1) - 0.5) for shape in shapes]
    x, rate = tf.random.uniform((33, 10), seed=1) - 0.5, tf.constant(0.1)
    labels = tf.argmax(tf.random.uniform((33, 4), seed=1), 1)

    def run():
        with tf.GradientTape() as tape:
            h = x
            for i in range(0, len(weights), 2):
                h = tf.matmul(tf.nn.relu(h) if i else h, weights[i]) + weights[i + 1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, h))
        for w, g in zip(weights, tape.gradient(loss, weights)):
            w.assign_sub(rate * g, read_value=False)

    return run


def matmul():
    x = tf.random.uniform((1024, 1024), seed=1)
    return lambda: tf.matmul(x, x)


timer = timeit.Timer({"step": step, "matmul": matmul}[sys.argv[1]]())
timer.timeit(10)  # The first calls build kernels.
count, _ = timer.autorange()
print(min(timer.repeat(5, count)) / count * 1e9)
