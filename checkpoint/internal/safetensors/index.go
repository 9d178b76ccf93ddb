package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// IndexSuffix ends the name of the index of a sharded checkpoint.
const IndexSuffix = Suffix + ".index.json"

// Index says which file holds each tensor of a sharded checkpoint.
type Index struct {
	// WeightMap maps tensor names to clean, slash-separated paths that lie below
	// the index's folder.
	WeightMap map[string]string
}

// ShardName returns the name of shard i of n, counted from 0, of the checkpoint
// whose index is stem + IndexSuffix. The name itself counts from 1.
func ShardName(stem string, i, n int) string {
	return fmt.Sprintf("%s-%05d-of-%05d%s", stem, i+1, n, Suffix)
}

// DecodeIndex parses an index. It may be as large as a header.
func DecodeIndex(data []byte) (*Index, error) {
	if len(data) > MaxHeaderSize {
		return nil, fmt.Errorf("safetensors index of %d bytes is %w", len(data), ErrTooLarge)
	}
	var doc struct {
		WeightMap map[string]string `json:"weight_map"`
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err == nil {
		err = json.Unmarshal(text, &doc)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	if err != nil {
		return nil, fmt.Errorf("invalid safetensors index: %w", err)
	}
	if doc.WeightMap == nil {
		return nil, errors.New("invalid safetensors index: it has no weight_map")
	}
	for name, file := range doc.WeightMap {
		clean := path.Clean(strings.ReplaceAll(file, `\`, "/"))
		if !fs.ValidPath(clean) || clean == "." || strings.Contains(clean, ":/") {
			return nil, fmt.Errorf("invalid safetensors index: tensor %q is in %q, which is not a file below the index's folder", name, file)
		}
		doc.WeightMap[name] = clean
	}
	return &Index{doc.WeightMap}, nil
}

// Files returns the shards, sorted.
func (x *Index) Files() []string {
	return slices.Compact(slices.Sorted(maps.Values(x.WeightMap)))
}

// Encode returns the index of tensors whose data takes totalSize bytes.
func (x *Index) Encode(totalSize int64) ([]byte, error) {
	doc := struct {
		Metadata  map[string]int64  `json:"metadata"`
		WeightMap map[string]string `json:"weight_map"`
	}{map[string]int64{"total_size": totalSize}, x.WeightMap}
	var b bytes.Buffer
	enc := json.NewEncoder(&b)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	if err := enc.Encode(doc); err != nil {
		return nil, err
	}
	if b.Len() > MaxHeaderSize {
		return nil, fmt.Errorf("safetensors index of %d bytes is %w", b.Len(), ErrTooLarge)
	}
	return b.Bytes(), nil
}
