package record

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/tffs/tffs/filesystem"
)

const (
	random = "0123456789abcdef0123"
	someID = ID("7-" + random)
)

func samples() []Record {
	entries := []Entry{
		{Path: "a <&> é", Op: Put, Noted: "1", Rank: -2, Staged: NewStaged(DataPrefix+random, filesystem.Info{Version: "2", Size: 3, CRC32C: filesystem.Checksum{Known: true}})},
		{Path: "b", Op: Delete, Noted: "4"},
		{Path: "c", Op: Read},
		{Path: "d/", Op: Put},
	}
	return []Record{new(Head{}.Next(NewID(0), "").Next(someID, PlanPrefix+random)), &Plan{someID, entries}, &Intent{someID, "5", entries}, &Open{someID}}
}

func blanks() []Record { return []Record{&Head{}, &Plan{}, &Intent{}, &Open{}} }

func sealed(kind Record, body string) []byte {
	return []byte(firstLine(kind, []byte(body)) + "\n" + body)
}

func TestAnyFlippedBitOrOtherKindIsRefused(t *testing.T) {
	for i, r := range samples() {
		data, err := Encode(r)
		if err != nil {
			t.Fatal(err)
		}
		for j, into := range blanks() {
			if err := Decode(data, into); (err == nil) != (i == j) || i == j && !cmp.Equal(into, r) {
				t.Errorf("a %s as a %s gives %+v, %v", r.kind(), into.kind(), into, err)
			}
		}
		for bit := range 8 * len(data) {
			data[bit/8] ^= 1 << (bit % 8)
			if err := Decode(data, blanks()[i]); !errors.Is(err, filesystem.ErrCorrupt) && !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("%q gives %v", data, err)
			}
			data[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestSenselessContentsAreRefused(t *testing.T) {
	staged := `"staged":{"name":"data-` + random + `","version":"1"}`
	for _, entries := range []string{
		`{"path":"a","op":"chmod"}`,
		`{"path":"a","op":"put"}`,
		`{"path":"a","op":"delete",` + staged + `}`,
		`{"path":"a/","op":"put",` + staged + `}`,
		`{"path":"a/","op":"delete","noted":"1"}`,
		`{"path":"a","op":"read"},{"path":"a","op":"delete"}`,
		`{"path":"a","op":"put",` + staged + `},{"path":"b","op":"put",` + staged + `}`,
		`{"path":"a","op":"put","staged":{"name":"open","version":"1"}}`,
		`{"path":"","op":"read"}`,
		`null`,
	} {
		body := fmt.Sprintf(`{"id":%q,"entries":[%s]}`, someID, entries)
		if err := Decode(sealed(&Plan{}, body), &Plan{}); !errors.Is(err, filesystem.ErrCorrupt) {
			t.Errorf("%s gives %v", entries, err)
		}
	}
	logged := `[{"id":"` + string(someID) + `","committed":%v}]`
	for _, body := range []string{
		`{}`,
		fmt.Sprintf(`{"count":0,"log":`+logged+`}`, false),
		fmt.Sprintf(`{"count":1,"log":`+logged+`}`, true),
		fmt.Sprintf(`{"count":1,"plan":"plan-`+random+`","log":`+logged+`}`, false),
		`{"count":1,"log":[{"id":"../x"}]}`,
	} {
		if err := Decode(sealed(&Head{}, body), &Head{}); !errors.Is(err, filesystem.ErrCorrupt) {
			t.Errorf("%s gives %v", body, err)
		}
	}
}

func TestLogCoversTheLastThousandDecisions(t *testing.T) {
	var h Head
	first, second := NewID(0), NewID(1)
	for h = h.Next(first, ""); h.Count < LogLength; {
		h = h.Next(NewID(h.Count), "")
	}
	if _, logged := h.Find(first); !logged || !h.Covers(first) {
		t.Error("the first decision has dropped out early")
	}
	h = h.Next(NewID(h.Count), "")
	if _, logged := h.Find(first); logged || h.Covers(first) || !h.Covers(second) || len(h.Log) != LogLength {
		t.Error("exactly the first decision should have dropped out")
	}
	if h.Covers(NewID(h.Count + 1)) {
		t.Error("a HEAD covers a transaction that began after it")
	}
}

func TestAnyChangeToATokenIsRefused(t *testing.T) {
	text := Token{"gs://bucket/run", someID, "1766679548000001"}.String()
	for i := range len(text) {
		for _, changed := range []string{text[:i], text[:i] + text[i+1:], text[:i] + "A" + text[i:], text[:i] + "\n" + text[i:] + "0"} {
			if _, err := ParseToken(changed); !errors.Is(err, fs.ErrInvalid) {
				t.Errorf("%q gives %v", changed, err)
			}
		}
	}
}

// FuzzDecode gives each body a good first line too, so that it reaches the checks.
func FuzzDecode(f *testing.F) {
	for _, r := range samples() {
		data, _ := Encode(r)
		_, body, _ := strings.Cut(string(data), "\n")
		f.Add(body)
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, body string) {
		for i, r := range blanks() {
			if Decode([]byte(body), blanks()[i]) != nil && Decode(sealed(r, body), r) != nil || r.check() != nil {
				continue
			}
			for _, name := range namesIn(r) {
				if !strings.HasPrefix(path.Join("/root", name), "/root/") {
					t.Errorf("%q leads out of the root", name)
				}
			}
			data, err := Encode(r)
			again := blanks()[i]
			if err = errors.Join(err, Decode(data, again)); err != nil || !cmp.Equal(r, again, cmpopts.EquateEmpty()) {
				t.Errorf("%+v comes back as %+v, %v", r, again, err)
			}
		}
	})
}

// namesIn returns what a record makes a reader put below a directory.
func namesIn(r Record) (names []string) {
	var entries []Entry
	switch r := r.(type) {
	case *Head:
		return []string{string(r.Last().ID), string(r.Last().ID) + "/" + r.Plan}
	case *Plan:
		names, entries = []string{string(r.ID)}, r.Entries
	case *Intent:
		entries = r.Entries
	}
	for _, e := range entries {
		if names = append(names, e.Path); e.Staged != nil {
			names = append(names, e.Staged.Name)
		}
	}
	return names
}

func FuzzToken(f *testing.F) {
	f.Add("gs://bucket/run", string(someID), "1")
	f.Add("/tmp/\xff", "../x", "")
	f.Add(Token{"mem://run", someID, "1"}.String(), "", "")
	f.Fuzz(func(t *testing.T, root, id, open string) {
		want := Token{root, ID(id), open}
		for _, text := range []string{root, want.String()} {
			got, err := ParseToken(text)
			if err == nil && (strings.ContainsAny(string(got.ID), `/\.`) || got.String() != strings.TrimSpace(text)) {
				t.Errorf("%q gives %+v", text, got)
			}
		}
		valid := want.ID.Valid() && root != "" && open != "" && len(want.String()) <= maxTokenSize
		if got, err := ParseToken(want.String()); valid && got != want {
			t.Errorf("%+v comes back as %+v, %v", want, got, err)
		}
	})
}
