package statefile

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/tffs/tffs/internal/fixture"
)

const plain = `model_checkpoint_path: "模-2"
all_model_checkpoint_paths: "模-1"
all_model_checkpoint_paths: "模-2"
all_model_checkpoint_timestamps: 10.5
all_model_checkpoint_timestamps: 20
last_preserved_timestamp: 9.25
`

func spellings(t testing.TB) map[string]string {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"plain":            plain,
		"CRLF":             strings.ReplaceAll(plain, "\n", "\r\n"),
		"byte-order mark":  "\ufeff" + plain,
		"UTF-16":           utf16,
		"octal escapes":    strings.ReplaceAll(plain, "模", `\346\250\241`),
		"single quotes":    strings.ReplaceAll(plain, `"`, "'"),
		"comments":         "# edited\n\n" + strings.ReplaceAll(plain, "\n", "  # why\n\n"),
		"no final newline": strings.TrimSpace(plain),
		"overridden":       "model_checkpoint_path: \"old\"\nlast_preserved_timestamp: 1\n" + plain,
	}
}

func TestParseAcceptsEverySpelling(t *testing.T) {
	want := &State{Latest: "模-2", All: []Entry{{"模-1", 10.5}, {"模-2", 20}}, LastPreserved: 9.25}
	for name, text := range spellings(t) {
		got, err := Parse([]byte(text))
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference %s", name, err, diff)
		}
	}
}

func TestParseNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"":                                  "no model_checkpoint_path",
		`all_model_checkpoint_paths: "a"`:   "no model_checkpoint_path",
		plain + `best: "a"`:                 "unknown field: best",
		`model_checkpoint_path: "cut`:       "unexpected EOF",
		`model_checkpoint_path: "D:\ck\x"`:  "invalid escape",
		plain + strings.Repeat(" ", 16<<20): "16 MiB",
	} {
		if _, err := Parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestParseDropsSenselessTimes(t *testing.T) {
	got, err := Parse([]byte(`model_checkpoint_path: "c" all_model_checkpoint_paths: ["a", "b", "c"]
		all_model_checkpoint_timestamps: [nan, 1e300] last_preserved_timestamp: -inf`))
	want := &State{Latest: "c", All: []Entry{{Path: "a"}, {Path: "b"}, {Path: "c"}}}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference %s", err, diff)
	}
}

func TestMarshalMatchesTensorFlow(t *testing.T) {
	want, err := os.ReadFile(fixture.Path(t, "run/checkpoint"))
	if err != nil {
		t.Fatal(err)
	}
	s, err := Parse(want)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := s.Marshal(); err != nil || !bytes.Equal(got, want) {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestMarshalRefusesWhatParseWould(t *testing.T) {
	s := State{Latest: strings.Repeat("a", MaxSize)}
	if _, err := s.Marshal(); !errors.Is(err, ErrTooLarge) {
		t.Errorf("got %v, want ErrTooLarge", err)
	}
}

func TestPlaces(t *testing.T) {
	moved := Place{Path: "ck-1", Moved: true}
	for recorded, want := range map[string][]Place{
		"ck-1":            {{Path: "ck-1"}},
		"./ck-1":          {{Path: "ck-1"}},
		"../old/ck-1":     {{Path: "../old/ck-1"}, moved},
		`.\ck-1`:          {{Path: `.\ck-1`}, {Path: "ck-1"}},
		`sub\ck-1`:        {{Path: `sub\ck-1`}, {Path: "sub/ck-1"}, moved},
		"/run/ck-1":       {moved, {Path: "/run/ck-1", Absolute: true}},
		`D:\run\ck-1`:     {moved, {Path: `D:\run\ck-1`, Absolute: true}},
		`\\nas\run\ck-1`:  {moved, {Path: `\\nas\run\ck-1`, Absolute: true}},
		"gs://b/run/ck-1": {moved, {Path: "gs://b/run/ck-1", Absolute: true}},
	} {
		if diff := cmp.Diff(want, Places(recorded)); diff != "" {
			t.Errorf("%s: %s", recorded, diff)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings(f) {
		f.Add([]byte(text))
	}
	f.Add([]byte(`model_checkpoint_path: "a\"\nall_model_checkpoint_paths: \"\\\377\000'"`))
	f.Add([]byte(plain + `# tffs-retired: "a\nb"`))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := Parse(data)
		if err != nil {
			return
		}
		text, err := s.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		again, err := Parse(text)
		if diff := cmp.Diff(s, again); err != nil || diff != "" {
			t.Fatalf("%q: error %v, difference %s", text, err, diff)
		}
	})
}
