package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"hash/crc32"
	"slices"
	"strings"
)

// The format has no checksums, so ours are one metadata value:
//
//	"tffs.crc32c": "1:LAYOUT:SUMS"
//
// 1 is the version. SUMS is the CRC32C of each tensor's data as 8 hex digits, in
// the order of the data, and by name among empty tensors at one offset. LAYOUT is
// the CRC32C of the tensors' entries in that order, each as Encode writes it,
// with nothing between them.
//
// Other tools change tensors and carry the metadata over, often with the layout
// unchanged. So a file with checksums also has a tab before the brace that closes
// its header. Every JSON parser skips it and no JSON writer puts it back, so the
// checksums count only while the header is the one that was written with them.
const (
	checksumKey     = "tffs.crc32c"
	checksumVersion = "1"
	sealedEnd       = "\t}"
)

// Checksums says whether a file's tensors can be verified.
type Checksums int

const (
	// Absent means that the file has no checksums.
	Absent Checksums = iota
	// Present means that each Tensor has its CRC.
	Present
	// Stale means that another tool rewrote the file and kept our metadata.
	Stale
	// UnknownVersion means that the checksums are in a form from a later release.
	UnknownVersion
)

func formatChecksums(tensors []Tensor) string {
	tensors = slices.SortedFunc(slices.Values(tensors), byPosition)
	sums := make([]byte, 0, 4*len(tensors))
	for _, t := range tensors {
		sums = binary.BigEndian.AppendUint32(sums, t.CRC)
	}
	return checksumVersion + ":" + layout(tensors) + ":" + hex.EncodeToString(sums)
}

func layout(sorted []Tensor) string {
	sum := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	var entry []byte
	for _, t := range sorted {
		entry = appendTensor(entry[:0], t)
		sum.Write(entry)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// takeChecksums moves the checksums from the metadata to the sorted tensors.
func (h *Header) takeChecksums(text []byte) {
	value, ok := h.Metadata[checksumKey]
	if !ok {
		return
	}
	delete(h.Metadata, checksumKey)
	version, rest, _ := strings.Cut(value, ":")
	if version != checksumVersion {
		h.Checksums = UnknownVersion
		return
	}
	recorded, digits, _ := strings.Cut(rest, ":")
	sums, err := hex.DecodeString(digits)
	sealed := bytes.HasSuffix(bytes.TrimRight(text, " "), []byte("}"+sealedEnd))
	if err != nil || !sealed || len(sums) != 4*len(h.Tensors) || recorded != layout(h.Tensors) {
		h.Checksums = Stale
		return
	}
	h.Checksums = Present
	for i := range h.Tensors {
		h.Tensors[i].CRC = binary.BigEndian.Uint32(sums[4*i:])
	}
}
