package checkpoint

import (
	"strings"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/checkpoint/internal/statefile"
	"github.com/tffs/tffs/filesystem"
)

// A file appears after those it refers to, and goes before them. That order is
// all that protects a reader which knows nothing of transactions.
const (
	rankData filesystem.Rank = iota
	rankIndex
	rankState
	rankOldIndex
	rankOldData
)

// PublishRank says when a file should appear among others being copied, going
// by the last part of its name: 0 for data and anything unrelated, 1 for an
// index, 2 for a state file or a SavedModel's graph. Finish each rank before
// starting the next, and no reader meets a checkpoint with files missing. Remove
// files in the opposite order.
func PublishRank(name string) filesystem.Rank {
	switch base := filesystem.Base(name); {
	case base == statefile.Name, base == "saved_model.pb", base == "saved_model.pbtxt":
		return rankState
	case strings.HasSuffix(base, bundle.IndexSuffix), strings.HasSuffix(base, safetensors.IndexSuffix):
		return rankIndex
	}
	return rankData
}

// removeRank is PublishRank in reverse, and never before a file being published.
func removeRank(name string) filesystem.Rank { return rankOldData - PublishRank(name) }
