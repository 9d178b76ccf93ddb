package filesystem_test

import (
	"errors"
	"io/fs"
	"strings"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
)

func TestParseURI(t *testing.T) {
	for text, want := range map[string]filesystem.URI{
		"gs://b/a/c":       {Scheme: "gs", Host: "b", Path: "/a/c"},
		"GS://B/A":         {Scheme: "gs", Host: "B", Path: "/A"},
		"gs://b":           {Scheme: "gs", Host: "b"},
		"gs://b//a/../c":   {Scheme: "gs", Host: "b", Path: "//a/../c"},
		"gs://b/a%20?x#[*": {Scheme: "gs", Host: "b", Path: "/a%20?x#[*"},
		"file:///tmp/x":    {Scheme: "file", Path: "/tmp/x"},
		"s3+x.y-z://h/k":   {Scheme: "s3+x.y-z", Host: "h", Path: "/k"},
		"dir/gs://b":       {Path: "dir/gs://b"},
		"C://x":            {Path: "C://x"},
		"3d://x":           {Path: "3d://x"},
		"://x":             {Path: "://x"},
	} {
		got := filesystem.ParseURI(text)
		if got != want || !strings.EqualFold(got.String(), text) {
			t.Errorf("ParseURI(%q) = %#v, which prints as %q; want %#v", text, got, got, want)
		}
	}
}

func TestDirAndBase(t *testing.T) {
	for _, c := range []struct{ uri, dir, base string }{
		{"gs://b/a/c", "gs://b/a", "c"},
		{"gs://b/a/c/", "gs://b/a", "c"},
		{"gs://b/a", "gs://b", "a"},
		{"gs://b/", "gs://b", ""},
		{"gs://b", "gs://b", ""},
		{"gs://b/a//c", "gs://b/a//", "c"},
		{"gs://b//c", "gs://b//", "c"},
		{"file:///x", "file:///", "x"},
		{"/x", "/", "x"},
		{"/", "/", ""},
		{"x", ".", "x"},
		{"a/x", "a", "x"},
	} {
		dir, base := filesystem.Dir(c.uri), filesystem.Base(c.uri)
		if dir != c.dir || base != c.base {
			t.Errorf("%q splits into %q and %q, want %q and %q", c.uri, dir, base, c.dir, c.base)
		}
		if joined := filesystem.Join(dir, base); base != "" && dir != "." && joined != strings.TrimSuffix(c.uri, "/") {
			t.Errorf("%q joins again as %q", c.uri, joined)
		}
	}
}

type closeCounter struct {
	*memory.Plugin
	closes int
}

func (c *closeCounter) Close() error {
	c.closes++
	return nil
}

func TestRegistry(t *testing.T) {
	fsys, p := filesystem.New(), &closeCounter{Plugin: memory.New(nil)}
	check(t, errors.Join(fsys.Register("Mem", p), fsys.Register("ram", p), fsys.Register("", p)))
	wantError(t, fsys.Register("MEM", p), fs.ErrExist)
	wantError(t, fsys.Register("no scheme", p), fs.ErrInvalid)
	wantError(t, fsys.Register("nil", nil), fs.ErrInvalid)

	put(t, fsys, "MEM://a/b", []byte("x"))
	for uri, want := range map[string]error{
		"ram://a/b":  nil,
		"./mem:/a/b": fs.ErrNotExist,
		"s3://a/b":   errors.ErrUnsupported,
		"":           fs.ErrInvalid,
		"mem:/a/b":   fs.ErrInvalid,
		`mem:\\a\b`:  fs.ErrInvalid,
		" mem://a/b": fs.ErrInvalid,
	} {
		if _, err := fsys.Stat(t.Context(), uri, nil); !errors.Is(err, want) {
			t.Errorf("Stat(%q): %v, want %v", uri, err, want)
		}
	}

	check(t, errors.Join(fsys.Close(), fsys.Close()))
	if p.closes != 1 {
		t.Errorf("the plugin was closed %d times", p.closes)
	}
	_, err := fsys.Stat(t.Context(), "mem://a/b", nil)
	wantError(t, err, fs.ErrClosed)
}
