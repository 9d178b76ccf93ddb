package checkpoint

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"hash"
	"io"
	"slices"

	"github.com/tffs/tffs/tensor"
)

// Digest returns the SHA-256 of a tensor's elements, in hexadecimal. It does not
// depend on how they were stored, and covers neither the dtype nor the shape.
//
// Elements are hashed in row-major order, little-endian. A bool is a byte, 0 or 1;
// a 4-bit integer is a byte whose high bits are zero; a string is its length as 8
// bytes and then its bytes. Variants have no digest: the result is empty.
func Digest(t *tensor.Tensor) string {
	if t.DType() == tensor.Variant {
		return ""
	}
	h := sha256.New()
	hashElements(h, t)
	return hex.EncodeToString(h.Sum(nil))
}

// Digests maps the name of each selected tensor to its [Digest], reading in
// bounded memory. Variants and resources are left out.
func (r *Reader) Digests(ctx context.Context, opts *StreamOptions) (map[string]string, error) {
	var selection StreamOptions
	if opts != nil {
		selection = *opts
	}
	filter := selection.Filter
	selection.Filter = func(e Entry) bool {
		return e.DType != tensor.Variant && e.DType != tensor.Resource && (filter == nil || filter(e))
	}
	digests, h := map[string]string{}, sha256.New()
	for c, err := range r.Chunks(ctx, &selection) {
		if err != nil {
			return nil, err
		}
		if hashElements(h, c.Values); c.Last {
			digests[c.Name] = hex.EncodeToString(h.Sum(nil))
			h.Reset()
		}
	}
	return digests, nil
}

func hashElements(h hash.Hash, t *tensor.Tensor) {
	switch t.DType() {
	case tensor.String:
		values, _ := tensor.Data[string](t)
		var length [8]byte
		for _, s := range values {
			h.Write(binary.LittleEndian.AppendUint64(length[:0], uint64(len(s))))
			_, _ = io.WriteString(h, s) // a hash does not fail
		}
	case tensor.Bool:
		hashMapped(h, t.Bytes(), func(b byte) byte { return min(b, 1) })
	case tensor.Int4, tensor.Uint4:
		hashMapped(h, t.Bytes(), func(b byte) byte { return b & 0x0f })
	default:
		h.Write(t.Bytes())
	}
}

func hashMapped(h hash.Hash, data []byte, canonical func(byte) byte) {
	var buffer [4096]byte
	for run := range slices.Chunk(data, len(buffer)) {
		for i, b := range run {
			buffer[i] = canonical(b)
		}
		h.Write(buffer[:len(run)])
	}
}
