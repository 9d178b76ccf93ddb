package safetensors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Encode returns the start of a file: everything before the data of h.Tensors,
// which must follow in that order. Their names must differ. Without checksums,
// the bytes are those of the reference writer, given sorted metadata.
func (h *Header) Encode() ([]byte, error) {
	tensors, err := place(h.Tensors)
	if err != nil {
		return nil, err
	}
	metadata := map[string]string{}
	maps.Copy(metadata, h.Metadata)
	delete(metadata, checksumKey) // another file's checksums do not describe this one
	if h.Checksums == Present {
		metadata[checksumKey] = formatChecksums(tensors)
	}

	b := append(make([]byte, PrefixSize, 256+96*len(tensors)), '{')
	if b, err = appendMetadata(b, metadata); err != nil {
		return nil, err
	}
	for _, t := range tensors {
		b = appendTensor(appendComma(b), t)
	}
	if h.Checksums == Present {
		b = append(b, sealedEnd...)
	} else {
		b = append(b, '}')
	}
	for len(b)%8 != 0 {
		b = append(b, ' ')
	}
	size := len(b) - PrefixSize
	if size > MaxHeaderSize {
		return nil, fmt.Errorf("safetensors header of %d bytes is %w", size, ErrTooLarge)
	}
	binary.LittleEndian.PutUint64(b, uint64(size))
	return b, nil
}

// place returns a copy of tensors with their codes and offsets filled in.
func place(tensors []Tensor) ([]Tensor, error) {
	placed := slices.Clone(tensors)
	var end int64
	for i := range placed {
		t := &placed[i]
		size, err := t.Shape.NumBytes(t.DType)
		switch {
		case !Supports(t.DType):
			err = fmt.Errorf("safetensors has no %v type", t.DType)
		case t.Name == metadataKey:
			err = errors.New("safetensors reserves this name")
		case !utf8.ValidString(t.Name):
			err = errors.New("safetensors needs names in UTF-8")
		case size > math.MaxInt64-end:
			err = errors.New("the file's size overflows")
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", t.Name, err)
		}
		t.Code, t.Begin, t.End = elementTypes[typeIndex(t.DType)].code, end, end+size
		end = t.End
	}
	return placed, nil
}

func appendMetadata(b []byte, metadata map[string]string) ([]byte, error) {
	if len(metadata) == 0 {
		return b, nil
	}
	b = append(b, `"`+metadataKey+`":{`...)
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		if !utf8.ValidString(key) || !utf8.ValidString(metadata[key]) {
			return nil, fmt.Errorf("metadata %q: safetensors needs text in UTF-8", key)
		}
		b = append(appendString(appendComma(b), key), ':')
		b = appendString(b, metadata[key])
	}
	return append(b, '}'), nil
}

func appendTensor(b []byte, t Tensor) []byte {
	b = append(appendString(b, t.Name), `:{"dtype":`...)
	b = append(appendString(b, t.Code), `,"shape":`...)
	b = append(appendCounts(b, t.Shape...), `,"data_offsets":`...)
	return append(appendCounts(b, t.Begin, t.End), '}')
}

func appendCounts(b []byte, counts ...int64) []byte {
	b = append(b, '[')
	for _, n := range counts {
		b = strconv.AppendInt(appendComma(b), n, 10)
	}
	return append(b, ']')
}

// appendComma starts a member of the object or array that is open in b.
func appendComma(b []byte) []byte {
	if last := b[len(b)-1]; last == '{' || last == '[' {
		return b
	}
	return append(b, ',')
}

// appendString escapes only what JSON requires, as the reference writer does
// and encoding/json does not.
func appendString(b []byte, s string) []byte {
	const special, letters = "\"\\\b\f\n\r\t", `"\bfnrt`
	b = append(b, '"')
	for _, c := range []byte(s) {
		if c >= ' ' && c != '"' && c != '\\' {
			b = append(b, c)
		} else if i := strings.IndexByte(special, c); i >= 0 {
			b = append(b, '\\', letters[i])
		} else {
			b = fmt.Appendf(b, `\u%04x`, c)
		}
	}
	return append(b, '"')
}
