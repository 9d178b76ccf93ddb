package record

import (
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/tffs/tffs/filesystem"
)

// An Op is what a transaction does with a path.
type Op string

// The operations.
const (
	Read   Op = "read"
	Put    Op = "put"
	Delete Op = "delete"
)

// An Entry is one path of a transaction.
type Entry struct {
	// Path leads from the root. A directory's ends in "/", and has no versions.
	Path string `json:"path"`
	Op   Op     `json:"op"`
	// Noted is the version found at first touch, or empty for no file.
	Noted string          `json:"noted,omitempty"`
	Rank  filesystem.Rank `json:"rank,omitempty"`
	// Staged is set for the put of a file.
	Staged *Staged `json:"staged,omitempty"`
}

// Staged describes the new contents of a file, in the transaction's folder.
type Staged struct {
	Name    string    `json:"name"`
	Version string    `json:"version"`
	Size    int64     `json:"size"`
	ModTime time.Time `json:"time,omitzero"`
	CRC32C  *uint32   `json:"crc32c,omitempty"`
}

// NewStaged describes the staged file of this name.
func NewStaged(name string, info filesystem.Info) *Staged {
	s := &Staged{Name: name, Version: info.Version, Size: info.Size, ModTime: info.ModTime.UTC()}
	if info.CRC32C.Known {
		s.CRC32C = &info.CRC32C.Value
	}
	return s
}

// Info is the inverse of NewStaged.
func (s *Staged) Info() filesystem.Info {
	info := filesystem.Info{Version: s.Version, Size: s.Size, ModTime: s.ModTime}
	if s.CRC32C != nil {
		info.CRC32C = filesystem.Checksum{Value: *s.CRC32C, Known: true}
	}
	return info
}

// IsDir reports whether the entry makes or removes a directory.
func (e Entry) IsDir() bool { return strings.HasSuffix(e.Path, "/") }

func (e Entry) check() error {
	switch {
	case e.Op != Read && e.Op != Put && e.Op != Delete:
		return fmt.Errorf("unknown operation %.20q", e.Op)
	case e.IsDir() && (e.Op == Read || e.Noted != ""):
		return errors.New("a directory has no version")
	case (e.Staged != nil) != (e.Op == Put && !e.IsDir()):
		return errors.New("the put of a file, and nothing else, has staged contents")
	case e.Staged != nil && (!isName(e.Staged.Name, DataPrefix) || e.Staged.Version == "" || e.Staged.Size < 0):
		return fmt.Errorf("%.60q is not a staged file", e.Staged.Name)
	case !utf8.ValidString(e.Noted) || e.Staged != nil && !utf8.ValidString(e.Staged.Version):
		return errors.New("a version is not text")
	}
	return CheckPath(e.Path)
}

func checkEntries(id ID, entries []Entry) error {
	if !id.Valid() {
		return fmt.Errorf("%.60q is not a transaction's id", id)
	}
	paths, staged := map[string]bool{}, map[string]bool{}
	for _, e := range entries {
		err := e.check()
		if err == nil && (paths[e.Path] || e.Staged != nil && staged[e.Staged.Name]) {
			err = errors.New("the path or its staged file is listed twice")
		}
		if err != nil {
			return fmt.Errorf("path %.200q: %w", e.Path, err)
		}
		paths[e.Path] = true
		if e.Staged != nil {
			staged[e.Staged.Name] = true
		}
	}
	return nil
}

// A Plan is all that a transaction read and changes.
type Plan struct {
	ID      ID      `json:"id"`
	Entries []Entry `json:"entries"`
}

func (*Plan) kind() string   { return "plan" }
func (p *Plan) check() error { return checkEntries(p.ID, p.Entries) }

// An Intent is one step of a participant in a shared transaction.
type Intent struct {
	ID ID `json:"id"`
	// Open is the token's version of the Open object, in the intent numbered 0. The
	// object's own version will not do to rebuild a token, since a request that
	// lands late can create it again after the seal.
	Open    string  `json:"open,omitempty"`
	Entries []Entry `json:"entries"`
}

func (*Intent) kind() string   { return "intent" }
func (i *Intent) check() error { return checkEntries(i.ID, i.Entries) }

// Open exists while a shared transaction takes more intents.
type Open struct {
	ID ID `json:"id"`
}

func (*Open) kind() string   { return "open" }
func (o *Open) check() error { return checkEntries(o.ID, nil) }
