package workload

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/tffs/tffs/tensor"
)

// DigestTensors is the CRC-32 of each name and its bytes, in name order. Python
// has that checksum built in, so the peers compute the same.
func DigestTensors(tensors map[string]*tensor.Tensor) string {
	var crc uint32
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		crc = crc32.Update(crc, crc32.IEEETable, []byte(name))
		crc = crc32.Update(crc, crc32.IEEETable, tensors[name].Bytes())
	}
	return fmt.Sprintf("%d:%08x", len(tensors), crc)
}

// DigestNames is the CRC-32 of the names, one a line, in the order given.
func DigestNames(names []string) string {
	return fmt.Sprintf("%d:%08x", len(names), crc32.ChecksumIEEE([]byte(strings.Join(names, "\n"))))
}

// A Sum is the size and CRC32C of the bytes written to it.
type Sum struct {
	Size   int64
	CRC32C uint32
}

func (s *Sum) Write(p []byte) (int, error) {
	s.Size += int64(len(p))
	s.CRC32C = crc32.Update(s.CRC32C, crc32.MakeTable(crc32.Castagnoli), p)
	return len(p), nil
}

// Files holds the sums of a tree's files, by relative path.
type Files map[string]Sum

// Digest covers every name, size and checksum.
func (f Files) Digest() string {
	var lines []string
	for name, sum := range f {
		lines = append(lines, fmt.Sprint(name, sum))
	}
	slices.Sort(lines)
	return DigestNames(lines)
}

// SumFiles reads every file under dir.
func SumFiles(dir string) (Files, error) {
	files, tree := Files{}, os.DirFS(dir)
	return files, fs.WalkDir(tree, ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		f, err := tree.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		var sum Sum
		_, err = io.Copy(&sum, f)
		files[name] = sum
		return err
	})
}
