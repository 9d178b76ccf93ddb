package record

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tffs/tffs/internal/txname"
)

// The names of the stored objects.
const (
	ControlDir   = txname.Dir
	HeadName     = txname.Head
	OpenName     = "open"
	DataPrefix   = "data-"
	PlanPrefix   = "plan-"
	IntentPrefix = "intent-"
)

const randomBytes = 10

// NewName returns prefix with a random ending.
func NewName(prefix string) string {
	var b [randomBytes]byte
	_, _ = rand.Read(b[:]) // never fails
	return prefix + hex.EncodeToString(b[:])
}

func isName(name, prefix string) bool {
	random, ok := strings.CutPrefix(name, prefix)
	return ok && len(random) == 2*randomBytes && strings.Trim(random, "0123456789abcdef") == ""
}

// numberOf reads a name of the form NUMBER-RANDOM.
func numberOf(name string) (uint64, bool) {
	digits, _, _ := strings.Cut(name, "-")
	n, err := strconv.ParseUint(digits, 10, 62)
	return n, err == nil && isName(name, digits+"-")
}

// An ID names a transaction and its folder.
type ID string

// NewID returns the ID of a transaction that begins after count decisions.
func NewID(count uint64) ID { return ID(NewName(fmt.Sprintf("%d-", count))) }

// Valid reports whether NewID could have returned id.
func (id ID) Valid() bool {
	_, ok := numberOf(string(id))
	return ok
}

// Began returns how many decisions the root had made when the transaction began.
func (id ID) Began() uint64 {
	n, _ := numberOf(string(id))
	return n
}

// NewIntentName returns a name for an intent with this number.
func NewIntentName(number uint64) string {
	return NewName(fmt.Sprintf("%s%d-", IntentPrefix, number))
}

// IntentNumber returns the number in an intent's name.
func IntentNumber(name string) (uint64, bool) {
	rest, ok := strings.CutPrefix(name, IntentPrefix)
	if !ok {
		return 0, false
	}
	return numberOf(rest)
}

// InControlDir reports whether a path from the root leads into ControlDir. Some
// disks ignore case.
func InControlDir(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return strings.EqualFold(first, ControlDir)
}

// CheckPath refuses a path that could lead out of the root or into ControlDir,
// or that JSON would alter.
func CheckPath(path string) error {
	switch {
	case path == "" || path[0] == '/':
		return errors.New("a path in a transaction must name something below the root")
	case !utf8.ValidString(path) || strings.ContainsRune(path, 0):
		return errors.New("a path in a transaction must be UTF-8 without NUL")
	case InControlDir(path):
		return errors.New(ControlDir + " belongs to the transactions themselves")
	}
	for part := range strings.SplitSeq(path, "/") {
		if part == "." || part == ".." {
			return errors.New(`a path in a transaction cannot have "." or ".." as a part`)
		}
	}
	return nil
}
