package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// binDir holds the programs that this run of the tests builds.
var binDir string

func TestMain(m *testing.M) {
	var err error
	if binDir, err = os.MkdirTemp("", "tffs-bin-"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

var buildBinary = sync.OnceValues(func() ([]byte, error) {
	// go test reuses a result until a file that the test looked at changes, and
	// does not see what go build reads.
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".go" {
			_, err = os.Stat(path)
		} else if err == nil && entry.IsDir() && entry.Name() == ".git" {
			return filepath.SkipDir
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binDir, "../cmd/tffs").CombinedOutput()
})

// tffsBinary returns the path of the tffs command, built on first use.
func tffsBinary(t testing.TB) string {
	t.Helper()
	if out, err := buildBinary(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	if runtime.GOOS == "windows" {
		return filepath.Join(binDir, "tffs.exe")
	}
	return filepath.Join(binDir, "tffs")
}
