package integration

import (
	"fmt"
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

// watchSources is for a test that runs the go command. go test reuses a result
// until a file that the test looked at changes, and does not see what that reads.
func watchSources(t testing.TB) {
	t.Helper()
	for _, path := range repositoryFiles(t, ".go") {
		if _, err := os.Stat(path); err != nil {
			t.Fatal(err)
		}
	}
}

var buildBinary = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binDir, "../cmd/tffs").CombinedOutput()
})

// tffsBinary returns the path of the tffs command, built on first use.
func tffsBinary(t testing.TB) string {
	t.Helper()
	watchSources(t)
	if out, err := buildBinary(); err != nil {
		t.Fatalf("go build: %v\n%s", err, out)
	}
	if runtime.GOOS == "windows" {
		return filepath.Join(binDir, "tffs.exe")
	}
	return filepath.Join(binDir, "tffs")
}
