// Package record encodes what transactions store and pass around: HEAD, plans,
// intents and tokens. Whatever it decodes is safe to act on: every name lies
// within the root or within the transaction's own folder.
package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
)

const (
	// Format is the version of the stored objects and of tokens.
	Format = 1
	// MaxSize bounds a stored object. A plan of this size has about a million paths.
	MaxSize = 256 << 20

	magic = "tffs-tx"
)

// A Record is a stored object.
type Record interface {
	kind() string
	check() error
}

// Encode returns the line "tffs-tx FORMAT KIND CRC32C" and then r as JSON.
func Encode(r Record) ([]byte, error) {
	if err := r.check(); err != nil {
		return nil, err
	}
	body, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	body = append(body, '\n')
	data := append([]byte(firstLine(r, body)+"\n"), body...)
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the %s would take %d bytes, and the limit is %d; use several transactions", r.kind(), len(data), MaxSize)
	}
	return data, nil
}

func firstLine(r Record, body []byte) string {
	return fmt.Sprintf("%s %d %s %08x", magic, Format, r.kind(), crc.Checksum(body))
}

// Decode fills r. A later format is [errors.ErrUnsupported], and every other
// failure [filesystem.ErrCorrupt].
func Decode(data []byte, r Record) error {
	line, body, _ := bytes.Cut(data, []byte("\n"))
	rest, ours := strings.CutPrefix(string(line), magic+" ")
	if !ours {
		return fmt.Errorf("%w: it does not start with %q", filesystem.ErrCorrupt, magic)
	}
	format, _, _ := strings.Cut(rest, " ")
	if err := refuseNewer(format); err != nil {
		return err
	}
	if string(line) != firstLine(r, body) {
		return fmt.Errorf("%w: its first line does not match a %s with these contents", filesystem.ErrCorrupt, r.kind())
	}
	err := json.Unmarshal(body, r)
	if err == nil {
		err = r.check()
	}
	if err != nil {
		return fmt.Errorf("%w: %s", filesystem.ErrCorrupt, err.Error())
	}
	return nil
}

func refuseNewer(format string) error {
	if n, err := strconv.ParseUint(format, 10, 32); err == nil && n > Format {
		return fmt.Errorf("%w: it has format %d, and this release knows format %d; upgrade tffs", errors.ErrUnsupported, n, Format)
	}
	return nil
}
