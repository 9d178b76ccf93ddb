package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/tffs/tffs/tensor"
)

// ErrTooLarge reports a header or index above MaxHeaderSize.
var ErrTooLarge = errors.New("above the limit of 100 MB")

// HeaderSize returns the size of the JSON, given the first bytes of a file and
// its size. The JSON starts at PrefixSize, and the data follows it.
func HeaderSize(start []byte, fileSize int64) (int64, error) {
	if len(start) < PrefixSize || fileSize < PrefixSize {
		return 0, fmt.Errorf("%d bytes are too few for a safetensors file", fileSize)
	}
	size := binary.LittleEndian.Uint64(start)
	if size > MaxHeaderSize {
		return 0, fmt.Errorf("safetensors header of %d bytes is %w", size, ErrTooLarge)
	}
	if int64(size) > fileSize-PrefixSize {
		return 0, fmt.Errorf("file is truncated: its header takes %d bytes and it has %d", size+PrefixSize, fileSize)
	}
	return int64(size), nil
}

// Decode parses a header's JSON and checks that its tensors tile the dataSize
// bytes after it exactly. The result does not refer to text.
func Decode(text []byte, dataSize int64) (*Header, error) {
	h, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("invalid safetensors header: %w", err)
	}
	slices.SortFunc(h.Tensors, byPosition)
	if err := checkTiling(h.Tensors, dataSize); err != nil {
		return nil, err
	}
	h.takeChecksums(text)
	return h, nil
}

func parse(text []byte) (*Header, error) {
	if !utf8.Valid(text) {
		return nil, errors.New("it is not UTF-8")
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	if open, _ := dec.Token(); open != json.Delim('{') {
		return nil, errors.New("it is not a JSON object")
	}
	var h Header
	positions := map[string]int{}
	for dec.More() {
		key, err := dec.Token()
		if err != nil {
			return nil, err
		}
		name, _ := key.(string) // the decoder allows no other key
		if name == metadataKey {
			if err := dec.Decode(&h.Metadata); err != nil {
				return nil, fmt.Errorf("%s must map strings to strings: %w", metadataKey, err)
			}
			continue
		}
		t, err := parseTensor(dec, name)
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", name, err)
		}
		if i, repeated := positions[name]; repeated {
			h.Tensors[i] = t // as in the reference reader
		} else {
			positions[name], h.Tensors = len(h.Tensors), append(h.Tensors, t)
		}
	}
	if end, _ := dec.Token(); end != json.Delim('}') {
		return nil, errors.New("its JSON object is not closed")
	}
	if _, err := dec.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("something other than white space follows its JSON")
	}
	return &h, nil
}

func parseTensor(dec *json.Decoder, name string) (Tensor, error) {
	var entry struct {
		Code    string `json:"dtype"`
		Shape   counts `json:"shape"`
		Offsets counts `json:"data_offsets"`
	}
	if err := dec.Decode(&entry); err != nil {
		return Tensor{}, err
	}
	if entry.Shape == nil || len(entry.Offsets) != 2 {
		return Tensor{}, errors.New("it needs a shape and two data_offsets")
	}
	i := slices.IndexFunc(elementTypes[:], func(e elementType) bool { return e.code == entry.Code })
	if i < 0 {
		return Tensor{}, fmt.Errorf("unknown dtype %.40q", entry.Code)
	}
	kind := elementTypes[i]
	t := Tensor{Name: name, DType: kind.dtype, Code: kind.code, Shape: tensor.Shape(entry.Shape), Begin: entry.Offsets[0], End: entry.Offsets[1]}
	n, err := t.Shape.NumElements()
	if err != nil {
		return Tensor{}, err
	}
	overflow, size := bits.Mul64(uint64(n), uint64(kind.bits))
	if overflow != 0 || size%8 != 0 || int64(size/8) != t.End-t.Begin {
		return Tensor{}, fmt.Errorf("%s%v does not fill data_offsets [%d,%d]", t.Code, t.Shape, t.Begin, t.End)
	}
	return t, nil
}

// counts is a JSON array of at most tensor.MaxRank integers, none negative.
type counts []int64

func (c *counts) UnmarshalJSON(text []byte) error {
	list, isArray := bytes.CutPrefix(text, []byte("["))
	if !isArray {
		return fmt.Errorf("%.40q is not an array", text)
	}
	list = bytes.TrimSpace(list[:len(list)-1])
	n := bytes.Count(list, []byte(",")) + 1
	if n > tensor.MaxRank {
		return fmt.Errorf("%d dimensions are more than the limit of %d", n, tensor.MaxRank)
	}
	*c = make(counts, 0, n)
	if len(list) == 0 {
		return nil
	}
	for item := range bytes.SplitSeq(list, []byte(",")) {
		v, err := strconv.ParseUint(string(bytes.TrimSpace(item)), 10, 63)
		if err != nil {
			return fmt.Errorf("%.40q is not a size", item)
		}
		*c = append(*c, int64(v))
	}
	return nil
}

func checkTiling(sorted []Tensor, dataSize int64) error {
	var end int64
	for i, t := range sorted {
		switch {
		case t.Begin < end:
			return fmt.Errorf("tensors %q and %q overlap", sorted[i-1].Name, t.Name)
		case t.Begin > end:
			return fmt.Errorf("%d bytes before tensor %q belong to no tensor", t.Begin-end, t.Name)
		case t.End > dataSize:
			return fmt.Errorf("file is truncated: it ends at byte %d of its data, and tensor %q at %d", dataSize, t.Name, t.End)
		}
		end = t.End
	}
	if end != dataSize {
		return fmt.Errorf("%d bytes after the last tensor belong to no tensor", dataSize-end)
	}
	return nil
}
