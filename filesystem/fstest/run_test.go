package fstest

import (
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins/memory"
)

func serve(t *testing.T, p filesystem.Plugin) (*filesystem.FS, string) {
	fsys := filesystem.New()
	if err := fsys.Register("test", p); err != nil {
		t.Fatal(err)
	}
	return fsys, "test://bucket/some/prefix"
}

func TestFallbacksOnFlatStorage(t *testing.T) {
	for name, caps := range map[string]filesystem.Capabilities{
		"bare":    {Layout: filesystem.Flat},
		"checked": {Layout: filesystem.FlatChecked, Conditions: true, UniqueVersions: true, PieceSize: 1 << 20, Gap: 100},
	} {
		t.Run(name, func(t *testing.T) {
			p := newFlat(caps, sound)
			Run(t, func(t *testing.T) (*filesystem.FS, string) { return serve(t, p) }, nil)
			for key, o := range p.objects {
				if !o.info.IsDir || len(key) > len("some/prefix/") {
					t.Errorf("the suite left %q behind", key)
				}
			}
		})
	}
}

func TestFallbacksOnATreeWithNoOptionalInterface(t *testing.T) {
	Run(t, func(t *testing.T) (*filesystem.FS, string) {
		return serve(t, struct{ filesystem.Plugin }{memory.New(nil)})
	}, nil)
}

func TestSkip(t *testing.T) {
	skip := map[string]string{}
	for _, c := range checks() {
		skip[filesystem.Dir(c.name)] = "not wanted"
	}
	delete(skip, "Stat")
	skip["Stat/File"] = "not wanted"
	var ran []string
	Run(t, func(t *testing.T) (*filesystem.FS, string) {
		ran = append(ran, t.Name())
		return serve(t, memory.New(nil))
	}, &Options{Skip: skip})
	if want := []string{"TestSkip/Stat/Directory", "TestSkip/Stat/Missing"}; !slices.Equal(ran, want) {
		t.Errorf("ran %q, want %q", ran, want)
	}
}

// verdict notes a failure instead of reporting it.
type verdict struct {
	testing.TB
	failed bool
}

func (v *verdict) Error(...any)          { v.failed = true }
func (v *verdict) Errorf(string, ...any) { v.failed = true }
func (v *verdict) Fatal(...any)          { v.Fatalf("") }
func (v *verdict) Fatalf(string, ...any) {
	v.failed = true
	runtime.Goexit()
}

func TestFlawsAreCaught(t *testing.T) {
	all := checks()
	for f, name := range map[flaw]string{
		ignoresConditions:    "Conditions/RacingCreates",
		checksConditionEarly: "Conditions/DecidedAtCommit",
		repeatsVersions:      "Conditions/UniqueVersions",
		readsLatest:          "Read/Pinned",
		listsBackwards:       "List/Order",
		keepsBuffer:          "Create/KeepsNoBuffer",
		publishesOnAbort:     "Create/Abort",
		removesMissing:       "Remove/NoFile",
		decodesNames:         "Names/Odd",
		keepsOpenContext:     "Context/CoversOnlyOpen",
	} {
		c := all[slices.IndexFunc(all, func(c check) bool { return c.name == name })]
		fsys, root := serve(t, newFlat(filesystem.Capabilities{Layout: filesystem.Flat, Conditions: true, UniqueVersions: true}, f))
		v := &verdict{TB: t}
		var wg sync.WaitGroup
		wg.Go(func() { c.runIn(v, fsys, root) })
		wg.Wait()
		if !v.failed {
			t.Errorf("%s passes a plugin with flaw %d", name, f)
		}
	}
}
