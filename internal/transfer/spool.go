package transfer

import (
	"encoding/gob"
	"fmt"
	"io"
	"iter"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"

	"github.com/tffs/tffs/filesystem"
)

// An item is one step of a plan. Its fields are exported for encoding/gob.
type item struct {
	// Source is the file that is copied or removed, as it was listed.
	Source  string
	Size    int64
	Version string
	CRC32C  filesystem.Checksum
	Link    bool
	Rank    filesystem.Rank

	Target      string
	TargetKey   pathKey
	TargetState targetState
	// TargetVersion is the version that Sync listed there, if any.
	TargetVersion string
	// Compare says that the target has the source's size, and may need no copy.
	Compare      bool
	TargetCRC32C filesystem.Checksum
	// Refusal is why the target cannot be written if it does need one.
	Refusal string
}

// spoolMemory is how many items a spool holds before it uses its file.
const spoolMemory = 20_000

// A spool is a list of items that moves to a temporary file as it grows. It is
// written and then read.
type spool struct {
	recent  []item
	file    *os.File
	packer  *s2.Writer
	encoder *gob.Encoder
	batches int
	err     error
}

func (s *spool) add(it item) {
	s.recent = append(s.recent, it)
	if len(s.recent) == spoolMemory {
		if s.err == nil {
			s.err = s.spill()
		}
		s.recent = s.recent[:0]
	}
}

func (s *spool) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "tffs-plan-"); err != nil {
			return err
		}
		// Where an open file can be removed, not even a kill leaves it behind.
		_ = os.Remove(s.file.Name())
		s.packer = s2.NewWriter(s.file, s2.WriterConcurrency(1))
		s.encoder = gob.NewEncoder(s.packer)
	}
	s.batches++
	if err := s.encoder.Encode(s.recent); err != nil {
		return err
	}
	return s.packer.Flush()
}

// all yields the items in order. If it cannot, it stops and sets s.err.
func (s *spool) all(yield func(item) bool) {
	decoder := gob.NewDecoder(s2.NewReader(io.NewSectionReader(s.file, 0, 1<<62)))
	for i := 0; i <= s.batches && s.err == nil; i++ {
		batch := s.recent
		if i < s.batches {
			batch = nil
			if s.err = decoder.Decode(&batch); s.err != nil {
				return
			}
		}
		for _, it := range batch {
			if !yield(it) {
				return
			}
		}
	}
}

// stages are lists of items that run one after another, lowest number first.
type stages struct {
	mu     sync.Mutex
	spools map[int]*spool
}

// add is safe for concurrent use.
func (s *stages) add(stage int, it item) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.spools == nil {
		s.spools = map[int]*spool{}
	}
	if s.spools[stage] == nil {
		s.spools[stage] = &spool{}
	}
	s.spools[stage].add(it)
}

// inOrder yields the stages, and stops once any has lost items.
func (s *stages) inOrder(yield func(iter.Seq[item]) bool) {
	for _, stage := range slices.Sorted(maps.Keys(s.spools)) {
		if s.err() != nil || !yield(s.spools[stage].all) {
			return
		}
	}
}

func (s *stages) err() error {
	for _, spool := range s.spools {
		if spool.err != nil {
			// Not wrapped: a missing temporary folder is not a missing source.
			return fmt.Errorf("cannot keep the list of files in the temporary folder: %s", spool.err.Error())
		}
	}
	return nil
}

func (s *stages) close() {
	for _, spool := range s.spools {
		if spool.file != nil {
			spool.file.Close()
			os.Remove(spool.file.Name())
		}
	}
}
