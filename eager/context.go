package eager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync"
)

// Placement says what happens when an op's input is on another device.
type Placement int

// The placement policies.
const (
	CopySilently Placement = iota
	CopyAndWarn
	RefuseCopy
)

// Options configures a [Context]. The zero value is one synchronous CPU.
type Options struct {
	// Async makes ops return once they are checked and queued. Each device works
	// through its queue in order, and reading a handle waits for its value.
	Async bool
	// CPUs is the number of CPU devices, named "CPU:0", "CPU:1" and so on, from
	// 1 to 4096. Zero means 1.
	CPUs int
	// Placement is the policy for inputs that are on the wrong device.
	Placement Placement
	// Logger receives the warnings of CopyAndWarn. Nil means slog.Default().
	Logger *slog.Logger
	// MaxResultBytes makes an op fail if one of its results would be larger than
	// this and than each of its inputs, so that a mistaken broadcast is an error
	// and not the end of the process. Zero means 8 GiB.
	MaxResultBytes int64
}

const (
	maxCPUs               = 4096
	defaultMaxResultBytes = 8 << 30
)

// Context runs ops. Contexts derived from one another share their devices,
// registry, variables and handles; those from separate NewContext calls do not.
type Context struct {
	rt         *runtime
	ctx        context.Context
	device     *device // nil: ops follow their inputs
	copyFreely bool    // overrides the placement policy
	tapes      []*Tape
	graph      *graph // set while tracing
	err        error  // fails every op
}

// runtime is what derived contexts share.
type runtime struct {
	opts       Options
	defaultCPU *device
	failures   firstError // of queued work, for Sync
	// missedUpdates maps each *Variable to the error of its first update to fail
	// since the last Sync.
	missedUpdates sync.Map

	mu      sync.RWMutex
	devices []*device
	ops     map[string]*opDef
	draws   map[[2]int64]uint64 // how far each seeded random stream has advanced
}

// NewContext returns a context that knows the built-in ops. opts may be nil.
func NewContext(opts *Options) (*Context, error) {
	o := *cmp.Or(opts, &Options{})
	switch {
	case o.CPUs < 0 || o.CPUs > maxCPUs:
		return nil, fmt.Errorf("eager: CPUs is %d, want 1 to %d", o.CPUs, maxCPUs)
	case o.Placement < CopySilently || o.Placement > RefuseCopy:
		return nil, fmt.Errorf("eager: unknown placement policy %d", o.Placement)
	case o.MaxResultBytes < 0:
		return nil, fmt.Errorf("eager: MaxResultBytes is negative: %d", o.MaxResultBytes)
	}
	o.Logger = cmp.Or(o.Logger, slog.Default())
	o.MaxResultBytes = cmp.Or(o.MaxResultBytes, defaultMaxResultBytes)
	rt := &runtime{opts: o, ops: builtinOps(), draws: map[[2]int64]uint64{}}
	for i := range max(o.CPUs, 1) {
		rt.devices = append(rt.devices, newDevice(rt, "CPU:"+strconv.Itoa(i), cpu{}))
	}
	rt.defaultCPU = rt.devices[0]
	return rt.plain(), nil
}

// plain returns a context with no device, tape or trace.
func (rt *runtime) plain() *Context {
	return &Context{rt: rt, ctx: context.Background()}
}

// On returns a context whose ops run on the named device. If there is no such
// device, its ops fail.
//
// Otherwise an op runs where its inputs are: on the first parallel device among
// them, or else the first custom one, or else the first CPU. With no inputs it
// runs on CPU:0.
func (c *Context) On(device string) *Context {
	d, err := c.rt.device(device)
	scope := c.on(d)
	scope.err = cmp.Or(c.err, err)
	return scope
}

func (c *Context) on(d *device) *Context {
	scope := *c
	scope.device = d
	return &scope
}

// unplaced returns a context for ops that the user did not write, such as those
// of a gradient. They follow their inputs, and the policy does not apply.
func (c *Context) unplaced() *Context {
	scope := c.on(nil)
	scope.copyFreely = true
	return scope
}

// WithContext returns a context whose ops fail if ctx is done before they start.
// Devices receive ctx with each call.
func (c *Context) WithContext(ctx context.Context) *Context {
	scope := *c
	scope.ctx = ctx
	return &scope
}

// Sync waits for the work queued so far, and returns the first failure of queued
// work since the last Sync, joined with that of a variable's update if it differs.
// Variables can then be read again, without the updates that failed. In a
// synchronous context nothing is ever queued.
func (c *Context) Sync() error {
	for _, d := range c.rt.allDevices() {
		d.queue.wait()
	}
	var missed error
	for v, err := range c.rt.missedUpdates.Range {
		c.rt.missedUpdates.Delete(v)
		missed = err.(error)
	}
	first := c.rt.failures.take()
	if missed == nil || errors.Is(first, missed) {
		return first
	}
	return errors.Join(first, fmt.Errorf("eager: a variable missed an update: %w", missed))
}

// Devices returns the names of the devices: the CPUs, then the others in the
// order they were registered.
func (c *Context) Devices() []string { return deviceNames(c.rt.allDevices()) }

func (rt *runtime) allDevices() []*device {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	return slices.Clone(rt.devices)
}

// firstError keeps the first of the errors that it is given.
type firstError struct {
	mu  sync.Mutex
	err error
}

func (f *firstError) note(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = cmp.Or(f.err, err)
}

func (f *firstError) take() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.err
	f.err = nil
	return err
}
