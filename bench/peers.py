"""Time one call of TensorFlow, safetensors or gcsfs: peers.py OPERATION ARG...

The harness runs this inside a network namespace. It follows the protocol and
computes the digests of the Go packages worker and workload. Imports and
preparation are not timed.
"""
import glob
import importlib.metadata
import importlib.util
import json
import os
import sys
import time
import zlib


def timed(work):
    """Wait for the harness's word, then return work's value and its cost."""
    print("ready", flush=True)
    sys.stdin.readline()
    start = time.perf_counter()
    value = work()
    seconds = time.perf_counter() - start
    with open("/proc/self/status") as status:
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    return value, {"Seconds": seconds, "PeakBytes": peak << 10}


def timed_load(work):
    import numpy as np

    tensors, result = timed(work)
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(np.asarray(tensors[name]).data, zlib.crc32(name.encode(), crc))
    return result | {"Digest": f"{len(tensors)}:{crc:08x}"}


def timed_listing(output, work):
    names, result = timed(work)
    with open(output, "w") as f:
        f.write("\n".join(names))
    return result


def tensorflow(threads=0):
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(int(threads))
    tf.raw_ops.Identity(input=tf.constant(0))  # starts the eager runtime
    return tf


def get_all(tf, prefix):
    reader = tf.train.load_checkpoint(prefix)
    return {name: reader.get_tensor(name) for name in sorted(reader.get_variable_to_shape_map())}


def save_v2(tf, prefix, tensors):
    tf.raw_ops.SaveV2(
        prefix=prefix, tensor_names=list(tensors), shape_and_slices=[""] * len(tensors), tensors=list(tensors.values())
    )


def tf_get(prefix):
    tf = tensorflow()
    return timed_load(lambda: get_all(tf, prefix))


def tf_restore(prefix, threads):
    tf = tensorflow(threads)

    def restore():
        dtypes = tf.train.load_checkpoint(prefix).get_variable_to_dtype_map()
        names = sorted(dtypes)
        tensors = tf.raw_ops.RestoreV2(
            prefix=prefix, tensor_names=names, shape_and_slices=[""] * len(names), dtypes=[dtypes[n] for n in names]
        )
        return dict(zip(names, tensors))

    return timed_load(restore)


def tf_names(prefix):
    tf = tensorflow()
    entries, result = timed(lambda: tf.train.list_variables(prefix))
    crc = zlib.crc32("\n".join(name for name, _ in entries).encode())
    return result | {"Digest": f"{len(entries)}:{crc:08x}"}


def tf_one(prefix, name):
    tf = tensorflow()
    return timed_load(lambda: {name: tf.train.load_checkpoint(prefix).get_tensor(name)})


def tf_save(source, prefix):
    tf = tensorflow()
    arrays = get_all(tf, source)
    tensors = {name: tf.constant(arrays.pop(name)) for name in list(arrays)}

    def save():
        save_v2(tf, prefix, tensors)
        if "://" not in prefix:
            for path in glob.glob(glob.escape(prefix) + ".*") + [os.path.dirname(prefix)]:
                fd = os.open(path, os.O_RDONLY)
                os.fsync(fd)
                os.close(fd)

    return timed(save)[1]


def tf_glob(output, pattern):
    tf = tensorflow()
    return timed_listing(output, lambda: tf.io.gfile.glob(pattern))


def safetensors_load(path):
    from safetensors.numpy import load_file

    def load():
        tensors = load_file(path)
        for array in tensors.values():
            array.reshape(-1)[::1024].sum()  # a mapped page costs nothing until it is touched
        return tensors

    return timed_load(load)


def gcs():
    import gcsfs

    return gcsfs.GCSFileSystem(project="bench", token="anon", endpoint_url=os.environ["STORAGE_EMULATOR_HOST"])


def gcsfs_copy(method, source, target):
    copy = getattr(gcs(), method)
    return timed(lambda: copy(source, target, recursive=source.endswith("/")))[1]


def gcsfs_find(output, path):
    fs = gcs()
    return timed_listing(output, lambda: fs.find(path))


def write(path):
    """Save the float32 tensors on standard input: a JSON line of shapes, then bytes in name order."""
    import numpy as np

    shapes = json.loads(sys.stdin.buffer.readline())
    tensors = {
        name: np.frombuffer(sys.stdin.buffer.read(4 * int(np.prod(shape))), np.float32).reshape(shape)
        for name, shape in sorted(shapes.items())
    }
    if path.endswith(".safetensors"):
        from safetensors.numpy import save_file

        save_file(tensors, path)
    else:
        save_v2(tensorflow(), path, tensors)


def versions():
    """Return the version of each peer that is installed, without importing it."""
    owners = importlib.metadata.packages_distributions()
    peers = (name for name in ("tensorflow", "safetensors", "gcsfs") if importlib.util.find_spec(name))
    return {name: importlib.metadata.version(owners.get(name, [name])[0]) for name in peers}


OPERATIONS = (
    tf_get, tf_restore, tf_names, tf_one, tf_save, tf_glob, safetensors_load, gcsfs_copy, gcsfs_find, write, versions
)

if __name__ == "__main__":
    operation = {f.__name__: f for f in OPERATIONS}[sys.argv[1]]
    print(json.dumps(operation(*sys.argv[2:])))
