package checkpoint

import (
	"bytes"
	"path"
	"strings"
)

const exportAdvice = "; tffs reads TensorFlow checkpoints and safetensors, so export it as one of those"

// foreignFormat says what a file with these first bytes is, if it is something
// that people mistake for a checkpoint.
func foreignFormat(head []byte) string {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	holds := func(name string) bool { return bytes.Contains(head, []byte(name)) }
	const zip = "PK\x03\x04"
	switch {
	case starts("version https://git-lfs"):
		return "a Git LFS pointer, not the content; fetch that with `git lfs pull`"
	case starts("\x89HDF\r\n\x1a\n"):
		return "in HDF5 format (Keras .h5 or .weights.h5)" + exportAdvice
	case starts(zip) && holds("data.pkl"), starts("\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"):
		return "a PyTorch checkpoint" + exportAdvice
	case starts(zip) && (holds("metadata.json") || holds("config.json")):
		return "a Keras archive (.keras)" + exportAdvice
	case starts(zip) && holds(".npy"), starts("\x93NUMPY"):
		return "in NumPy format (.npy or .npz)" + exportAdvice
	case starts(zip):
		return "a zip archive; unpack it first"
	case starts("\x1f\x8b\x08"), len(head) > 262 && string(head[257:262]) == "ustar":
		return "a gzip or tar archive; unpack it first"
	case starts("GGUF"):
		return "in GGUF format" + exportAdvice
	case len(head) > 8 && string(head[4:8]) == "TFL3":
		return "a TensorFlow Lite model" + exportAdvice
	case starts("<!DOCTYPE"), starts("<!doctype"), starts("<html"), starts("<?xml"):
		return "a web page, probably left by a download that failed"
	}
	return ""
}

// foreignName says what a file is, going by its name alone.
func foreignName(name string) string {
	switch strings.ToLower(path.Ext(name)) {
	case ".h5", ".hdf5", ".keras":
		return "Keras"
	case ".pt", ".pth", ".bin":
		return "PyTorch"
	case ".onnx":
		return "ONNX"
	case ".pb", ".pbtxt":
		return "TensorFlow graph"
	case ".tflite":
		return "TensorFlow Lite"
	case ".gguf":
		return "GGUF"
	case ".npy", ".npz":
		return "NumPy"
	case ".pkl", ".pickle":
		return "Python pickle"
	case ".msgpack":
		return "Flax"
	}
	return ""
}
