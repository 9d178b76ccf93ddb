package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/fixture"
	"github.com/tffs/tffs/tensor"
)

func TestEverySpellingFindsTheCheckpoint(t *testing.T) {
	s := newStore(t)
	for _, root := range []string{"mem://d/br[1] ?/", filepath.ToSlash(t.TempDir()) + "/br[1]/"} {
		for _, name := range []string{"run", "saved-model", "v2-sharded", "v1-single", "v1-sharded", "safetensors-single", "safetensors-sharded"} {
			s.copyIn(fixture.Get(t, name).Dir, root+name)
		}
		s.copyIn(fixture.Get(t, "safetensors-sharded").Dir, root+"no-index")
		s.drop(root + "no-index/model.safetensors.index.json")
		s.put(root+"v2-sharded/._model.index", []byte("left by macOS"))
		s.put(root+"run/latest.txt", s.get(root+"run/checkpoint"))
		s.put(root+"weights.bin", s.get(root+"safetensors-single/model.safetensors"))
		for want, spellings := range map[string][]string{
			"run/ckpt-300":                    {"run", "run/", "run/checkpoint", "run/latest.txt", "run/ckpt-300/"},
			"run/ckpt-100":                    {"run/ckpt-100.index", "run/ckpt-100.meta", "run/ckpt-100.data-00000-of-00001"},
			"saved-model/variables/variables": {"saved-model", "saved-model/saved_model.pb", "saved-model/variables"},
			"v2-sharded/model":                {"v2-sharded", "v2-sharded/model.data-00002-of-00003", "v2-sharded/model.data-?????-of-00003"},
			"v1-single/model.ckpt":            {"v1-single", "v1-single/model.ckpt.meta"},
			"v1-sharded/model.ckpt-?????-of-00002": {
				"v1-sharded", "v1-sharded/model.ckpt", "v1-sharded/model.ckpt.meta",
				"v1-sharded/model.ckpt-00001-of-00002", "v1-sharded/model.ckpt-?????-of-?????",
			},
			"safetensors-single/model.safetensors": {"safetensors-single", "safetensors-single/model"},
			"safetensors-sharded/model.safetensors.index.json": {
				"safetensors-sharded", "safetensors-sharded/model", "safetensors-sharded/model.safetensors",
				"safetensors-sharded/model-00002-of-00002.safetensors",
			},
			"no-index/model-00001-of-00002.safetensors": {"no-index", "no-index/model-00002-of-00002.safetensors"},
			"weights.bin": nil,
		} {
			for _, spelling := range append(spellings, want) {
				if r := s.open(root + spelling); r.URI() != root+want || len(r.Entries()) == 0 || len(r.Warnings()) > 0 {
					t.Errorf("%s is %s, with warnings %q", spelling, r.URI(), r.Warnings())
				}
			}
		}
	}
}

func TestRelativeSpellings(t *testing.T) {
	s := newStore(t)
	t.Chdir(fixture.Get(t, "run").Dir)
	for spelling, want := range map[string]string{".": "./ckpt-300", "checkpoint": "ckpt-300", "ckpt-100": "ckpt-100", "../run": "../run/ckpt-300"} {
		if got := s.open(spelling).URI(); got != want {
			t.Errorf("%s is %s, want %s", spelling, got, want)
		}
	}
}

func TestAPrefixComesBeforeAFileOrFolder(t *testing.T) {
	s := newStore(t)
	d := newDraft(1).add("x", tensor.Scalar(1.0))
	s.putV1("mem://d/file", tensor.Scalar(2.0), nil)
	d.save(s, "mem://d/folder/inner")
	for _, prefix := range []string{"mem://d/file", "mem://d/folder", "mem://d/part-00000-of-00001", "mem://d/odd.index", "mem://d/checkpoint"} {
		if r := s.open(d.save(s, prefix)); r.URI() != prefix || r.Format() != checkpoint.V2 {
			t.Errorf("%s is %s", prefix, r.URI())
		}
	}
	if r := s.open("mem://d/folder/"); r.URI() != "mem://d/folder/inner" {
		t.Errorf("a final slash gives %s", r.URI())
	}
	if r := s.open("mem://d/file.data-00003-of-00004"); len(r.Warnings()) != 1 {
		t.Errorf("a shard of another save gives warnings %q", r.Warnings())
	}
}

func TestWrongSpellingsNameWhatIsThere(t *testing.T) {
	s := newStore(t)
	s.copyIn(fixture.Get(t, "run").Dir, "mem://d/run")
	s.copyIn(fixture.Get(t, "v1-sharded").Dir, "mem://d/v1")
	s.drop("mem://d/run/checkpoint", "mem://d/run/ckpt-200.index", "mem://d/v1/model.ckpt-00000-of-00002")
	s.put("mem://d/empty/saved_model.pb", nil)
	s.put("mem://d/keras/model.weights.h5", nil)
	s.put("mem://d/renamed", s.get("mem://d/run/ckpt-100.index"))
	for spelling, want := range map[string]struct {
		kind   error
		phrase string
	}{
		"run":                              {checkpoint.ErrAmbiguous, `"ckpt-100", "ckpt-300"`},
		"run/ckpt":                         {fs.ErrNotExist, `"ckpt-100", "ckpt-300"`},
		"run/model":                        {fs.ErrNotExist, `"ckpt-100", "ckpt-300"`},
		"run/ckpt-200":                     {fs.ErrNotExist, `no index for "ckpt-200"`},
		"run/ckpt-200.data-00000-of-00001": {fs.ErrNotExist, `no index for "ckpt-200"`},
		"v1/model.ckpt-00001-of-00002":     {fs.ErrNotExist, "shard 1 of 2 is missing"},
		"v1":                               {fs.ErrNotExist, "shard 1 of 2 is missing"},
		"":                                 {fs.ErrNotExist, `the folders "empty/", "keras/"`},
		"nowhere/m":                        {fs.ErrNotExist, "nowhere"},
		"empty":                            {fs.ErrNotExist, "SavedModel with no variables"},
		"keras":                            {errors.ErrUnsupported, "Keras"},
		"renamed":                          {errors.ErrUnsupported, "index of a V2 checkpoint"},
	} {
		t.Run(spelling, func(t *testing.T) {
			(&store{t: t}).fails(s.openError("mem://d/"+spelling), want.kind, want.phrase)
		})
	}
	s.fails(s.openError(""), fs.ErrInvalid)
}

func TestForeignFormatsAreNamed(t *testing.T) {
	s := newStore(t)
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n"
	for name, c := range map[string]struct{ content, phrase string }{
		"m.weights.h5":             {"\x89HDF\r\n\x1a\n", "HDF5"},
		"m.keras":                  {"PK\x03\x04....metadata.json", "Keras archive"},
		"m.ckpt":                   {"PK\x03\x04....archive/data.pkl", "PyTorch"},
		"m.pth":                    {"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", "PyTorch"},
		"m.onnx":                   {"\x08\x07\x12", "ONNX"},
		"notes":                    {"some text", "not a TensorFlow checkpoint"},
		"m.safetensors":            {pointer, "Git LFS"},
		"v2.index":                 {pointer, "Git LFS"},
		"v1.ckpt":                  {pointer, "Git LFS"},
		"n.safetensors.index.json": {pointer, "Git LFS"},
		"page.safetensors":         {"<!DOCTYPE html>", "web page"},
	} {
		s.put("mem://d/"+name, []byte(c.content))
		s.fails(s.openError("mem://d/"+name), errors.ErrUnsupported, name, c.phrase)
	}
}

func TestStateFilesAsPeopleHaveThem(t *testing.T) {
	s := newStore(t)
	d := newDraft(1).add("x", tensor.Scalar(1.0))
	for _, prefix := range []string{"run/é-1", "run/sub/m", "original/é-1", "original/only"} {
		d.save(s, "mem://d/"+prefix)
	}
	onDisk := d.save(s, filepath.ToSlash(t.TempDir())+"/disk")
	for _, c := range []struct {
		text, want string
		warned     bool
	}{
		{"\ufeff# edited\r\n\r\nmodel_checkpoint_path: 'é-1'\r\n", "run/é-1", false},
		{`model_checkpoint_path: "\303\251-1"`, "run/é-1", false},
		{`model_checkpoint_path: "./é-1.index"`, "run/é-1", false},
		{`model_checkpoint_path: "sub\\m"`, "run/sub/m", false},
		{`model_checkpoint_path: "../original/only"`, "original/only", false},
		{`model_checkpoint_path: "mem://d/run/é-1"`, "run/é-1", false},
		{`model_checkpoint_path: "mem://d/original/only"`, "original/only", false},
		{`model_checkpoint_path: "mem://d/original/é-1"`, "run/é-1", true},
		{`model_checkpoint_path: "/home/user/run/é-1"`, "run/é-1", true},
		{`model_checkpoint_path: "D:\\run\\é-1"`, "run/é-1", true},
		{`model_checkpoint_path: "é-3" all_model_checkpoint_paths: ["é-1", "é-2", "é-3"]`, "run/é-1", true},
	} {
		s.put("mem://d/run/checkpoint", []byte(c.text))
		if r := s.open("mem://d/run"); r.URI() != "mem://d/"+c.want || (len(r.Warnings()) > 0) != c.warned {
			t.Errorf("%s gives %s, with warnings %q", c.text, r.URI(), r.Warnings())
		}
	}
	_, err := checkpoint.Open(t.Context(), s.FS, "mem://d/run", &checkpoint.OpenOptions{Exact: true})
	s.fails(err, fs.ErrNotExist, `"é-3"`, `"é-1"`)

	s.put("mem://d/run/checkpoint", fmt.Appendf(nil, "model_checkpoint_path: %q", onDisk))
	s.fails(s.openError("mem://d/run"), fs.ErrNotExist, "which is missing")
	s.put("mem://d/run/checkpoint", nil)
	s.fails(s.openError("mem://d/run"), filesystem.ErrCorrupt, "mem://d/run/checkpoint")

	dir := filesystem.Dir(onDisk)
	s.put(dir+"/checkpoint", fmt.Appendf(nil, "model_checkpoint_path: %q", onDisk))
	if warnings := strings.Join(s.open(dir).Warnings(), "\n"); warnings != "" {
		t.Errorf("a run that has not moved gives %q", warnings)
	}
}
