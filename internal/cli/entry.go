package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
)

// An entryJSON is a file or a directory as ls and stat print it.
type entryJSON struct {
	URI      jsonText  `json:"uri"`
	Name     jsonText  `json:"name"`
	Type     string    `json:"type"`
	Link     bool      `json:"link,omitempty"`
	Size     int64     `json:"size"`
	Modified time.Time `json:"modified,omitzero"`
	Version  string    `json:"version,omitempty"`
	CRC32C   string    `json:"crc32c,omitempty"`
}

func newEntryJSON(info filesystem.Info) entryJSON {
	e := entryJSON{
		URI: jsonText(info.URI), Name: jsonText(info.Name), Type: "file", Link: info.IsLink,
		Size: info.Size, Modified: info.ModTime.UTC(), Version: info.Version,
	}
	if info.IsDir {
		e.Type = "directory"
	}
	if info.CRC32C.Known {
		e.CRC32C = fmt.Sprintf("%08x", info.CRC32C.Value)
	}
	return e
}

// timestamp is empty for a time that the storage does not keep.
func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// A sizeStyle prints sizes in bytes, or with -h in larger units.
type sizeStyle struct{ readable bool }

func (s *sizeStyle) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&s.readable, "readable-sizes", "h", false, "print sizes such as 1.5 MiB")
	cmd.Flags().Bool("help", false, "help for "+cmd.Name()) // cobra's own would claim -h
}

func (s sizeStyle) format(n int64) string {
	if s.readable {
		return byteSize(n)
	}
	return strconv.FormatInt(n, 10)
}
