package integration

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tffs/tffs/internal/gcstest"
)

// An emulator is one script's server, and the faults that it has injected.
type emulator struct {
	*gcstest.Server
	faults []*gcstest.Injection
}

type emulatorKey struct{}

func startEmulator(env *testscript.Env) error {
	srv, err := gcstest.Start(nil)
	if err != nil {
		return err
	}
	env.Defer(srv.Close)
	env.Values[emulatorKey{}] = &emulator{Server: srv}
	env.Setenv("STORAGE_EMULATOR_HOST", srv.URL())
	env.Setenv("TFFS_GCS_RETRY_PAUSE", "1ms")
	env.Setenv("TFFS_GCS_NO_HEDGE", "true") // or a busy machine would change the counts of requests
	return nil
}

// emulatorCommands reach behind the client's back. KIND is a [gcstest.Kind].
//
//	put NAME TEXT              store an object; NAME may use Go's escapes
//	invent N FORMAT            store N empty objects, named by FORMAT and a number
//	fault KIND PART FAULT [N]  spoil all (or N) requests whose object's name has PART;
//	                           FAULT is an HTTP status or a name such as flip-reply
//	reached                    wait until the last fault has struck
//	heal                       remove the faults, and release what they hold
//	requests [KIND...]         print the requests since the last call, as "KIND OBJECT"
func emulatorCommands() map[string]scriptCommand {
	with := func(least int, run func(*emulator, *testscript.TestScript, []string)) scriptCommand {
		return plain(least, func(ts *testscript.TestScript, args []string) {
			run(ts.Value(emulatorKey{}).(*emulator), ts, args)
		})
	}
	return map[string]scriptCommand{
		"put":      with(2, (*emulator).put),
		"invent":   with(2, (*emulator).invent),
		"fault":    with(3, (*emulator).fault),
		"reached":  with(0, (*emulator).reached),
		"heal":     with(0, (*emulator).heal),
		"requests": with(0, (*emulator).requests),
	}
}

func (e *emulator) put(ts *testscript.TestScript, args []string) {
	name, err := strconv.Unquote(`"` + args[0] + `"`)
	ts.Check(err)
	e.Put(gcstest.Bucket, name, []byte(args[1]))
}

func (e *emulator) invent(ts *testscript.TestScript, args []string) {
	e.Invent(gcstest.Bucket, number(ts, args[0]), func(i int) string { return fmt.Sprintf(args[1], i) })
}

func (e *emulator) fault(ts *testscript.TestScript, args []string) {
	var fault gcstest.Fault
	named := append(gcstest.Faults(), gcstest.PauseBefore(), gcstest.PauseAfter())
	if i := slices.IndexFunc(named, func(f gcstest.Fault) bool { return f.String() == args[2] }); i >= 0 {
		fault = named[i]
	} else {
		fault = gcstest.Status(number(ts, args[2]))
	}
	times := -1
	if len(args) > 3 {
		times = number(ts, args[3])
	}
	e.faults = append(e.faults, e.InjectN(times, gcstest.On(gcstest.Kind(args[0]), args[1]), fault))
}

func (e *emulator) reached(ts *testscript.TestScript, _ []string) {
	select {
	case <-e.faults[len(e.faults)-1].Reached():
	case <-time.After(time.Minute):
		ts.Fatalf("no request met the fault:\n%s", e.Log())
	}
}

func (e *emulator) heal(*testscript.TestScript, []string) {
	for _, fault := range e.faults {
		fault.Remove()
		fault.Release()
	}
	e.faults = nil
}

func (e *emulator) requests(ts *testscript.TestScript, kinds []string) {
	out := ts.Stdout()
	for _, r := range e.Log() {
		if len(kinds) == 0 || slices.Contains(kinds, string(r.Kind)) {
			fmt.Fprintln(out, r.Kind, r.Object)
		}
	}
	e.ResetLog()
}
