// Package naming tells from a file's name what part of which checkpoint it is.
package naming

import (
	"strconv"
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
)

// Kind is the part that a file plays.
type Kind int

// The kinds, each with an example whose stem is "m".
const (
	Other            Kind = iota // m
	Index                        // m.index
	Data                         // m.data-00000-of-00002
	Graph                        // m.meta
	V1Shard                      // m-00000-of-00002
	Safetensors                  // m.safetensors
	SafetensorsIndex             // m.safetensors.index.json
	SafetensorsShard             // m-00001-of-00002.safetensors
)

// A Name is a file's name, or a whole URI, taken apart.
type Name struct {
	Kind Kind
	Stem string
	// Shards is how many shards the name says there are, or 0 if it does not.
	Shards int
}

// Parse takes a name apart. Either number of a shard may be "?????".
func Parse(name string) Name {
	if stem, ok := strings.CutSuffix(name, safetensors.Suffix); ok {
		if short, shards, ok := cutShard(stem); ok {
			return Name{SafetensorsShard, short, shards}
		}
		return Name{Kind: Safetensors, Stem: stem}
	}
	if stem, shards, ok := cutShard(name); ok {
		if stem, ok := strings.CutSuffix(stem, ".data"); ok {
			return Name{Data, stem, shards}
		}
		return Name{V1Shard, stem, shards}
	}
	for _, s := range [...]struct {
		suffix string
		kind   Kind
	}{{bundle.IndexSuffix, Index}, {".meta", Graph}, {safetensors.IndexSuffix, SafetensorsIndex}} {
		if stem, ok := strings.CutSuffix(name, s.suffix); ok {
			return Name{Kind: s.kind, Stem: stem}
		}
	}
	return Name{Stem: name}
}

func cutShard(name string) (stem string, shards int, ok bool) {
	at := len(name) - len("-00000-of-00000")
	if at < 0 || name[at] != '-' || name[at+6:at+10] != "-of-" {
		return "", 0, false
	}
	_, okShard := number(name[at+1 : at+6])
	shards, okShards := number(name[at+10:])
	return name[:at], shards, okShard && okShards
}

func number(digits string) (int, bool) {
	n, err := strconv.ParseUint(digits, 10, 31)
	return int(n), err == nil || digits == "?????"
}
