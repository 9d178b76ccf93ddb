package eager

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tffs/tffs/tensor"
)

// Buffer is a value in a device's own representation, which never changes. The
// CPU's is *tensor.Tensor. A device that must free what a buffer refers to can
// attach a cleanup with runtime.AddCleanup. A String method, if there is one,
// is used in [Handle.String].
type Buffer interface {
	DType() tensor.DType
	Shape() tensor.Shape
}

// Device holds values and runs ops on them. It is given only its own buffers,
// and only ops whose inputs and attributes have been checked. Its methods block
// until they are done, may be called concurrently, and must not run ops in the
// context that the device is registered with.
//
// A device for another process sends it op.Name and op.Attrs, to be passed to
// [Context.Execute] there, and keeps references to the results as its buffers.
type Device interface {
	// Upload returns a buffer with t's value. It may keep t, and must not change it.
	Upload(ctx context.Context, t *tensor.Tensor) (Buffer, error)
	// Download returns a buffer's value, which the caller will not change.
	Download(ctx context.Context, b Buffer) (*tensor.Tensor, error)
	// Execute runs an op and returns a buffer for each of op.Outputs.
	Execute(ctx context.Context, op *Op, inputs []Buffer) ([]Buffer, error)
}

// Op is one checked call of an op. Kernels and devices must not change it.
type Op struct {
	Name    string
	Attrs   Attrs
	Outputs []Spec

	kernel func(*Op, []*tensor.Tensor) ([]*tensor.Tensor, error)
	inputs []Spec // for Run, which the CPU does not call
}

// Run computes the op in this process, for a device that wraps the CPU. The
// inputs must have the dtypes and shapes of the buffers that the device was given.
func (op *Op) Run(inputs []*tensor.Tensor) ([]*tensor.Tensor, error) {
	if op.kernel == nil {
		return nil, &OpError{op.Name, errors.New("only an op that a device was given can be run")}
	}
	// Kernels view memory as the dtypes and shapes that were checked.
	if err := checkBuffers("input", asBuffers(inputs), op.inputs); err != nil {
		return nil, err
	}
	return op.kernel(op, inputs)
}

type cpu struct{}

func (cpu) Upload(_ context.Context, t *tensor.Tensor) (Buffer, error) { return t, nil }

func (cpu) Download(_ context.Context, b Buffer) (*tensor.Tensor, error) {
	return b.(*tensor.Tensor), nil
}

func (cpu) Execute(_ context.Context, op *Op, inputs []Buffer) ([]Buffer, error) {
	results, err := op.kernel(op, mapped(inputs, func(b Buffer) *tensor.Tensor { return b.(*tensor.Tensor) }))
	return asBuffers(results), err
}

func asBuffers(tensors []*tensor.Tensor) []Buffer {
	return mapped(tensors, func(t *tensor.Tensor) Buffer { return t })
}

func mapped[T, U any](items []T, f func(T) U) []U {
	out := make([]U, len(items))
	for i, item := range items {
		out[i] = f(item)
	}
	return out
}

// device is a registered Device.
type device struct {
	Device
	rt    *runtime
	name  string
	queue queue
}

func newDevice(rt *runtime, name string, impl Device) *device {
	return &device{Device: impl, rt: rt, name: shortName(name)}
}

func (d *device) isCPU() bool {
	_, ok := d.Device.(cpu)
	return ok
}

// download is Download, with the answer checked.
func (d *device) download(ctx context.Context, b Buffer) (*tensor.Tensor, error) {
	t, err := d.Download(ctx, b)
	if err == nil && !d.isCPU() {
		err = checkBuffers("result", []Buffer{t}, []Spec{specOf(b)})
	}
	if err != nil {
		return nil, fmt.Errorf("download from %s: %w", d.name, err)
	}
	return t, nil
}

// RegisterDevice adds a device under a name that is not yet taken. Device names
// ignore letter case, and TensorFlow's prefixes "/" and "/device:".
func (c *Context) RegisterDevice(name string, d Device) error {
	if d == nil {
		return fmt.Errorf("eager: register device %q: the device is nil", name)
	}
	return c.rt.addDevice(newDevice(c.rt, name, d))
}

func (rt *runtime) addDevice(d *device) error {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	if d.name == "" || rt.findDevice(d.name) != nil {
		return fmt.Errorf("eager: register device %q: the name is empty or taken", d.name)
	}
	rt.devices = append(rt.devices, d)
	return nil
}

func shortName(name string) string {
	return strings.TrimPrefix(strings.TrimPrefix(name, "/device:"), "/")
}

func (rt *runtime) findDevice(name string) *device {
	name = shortName(name)
	if i := slices.IndexFunc(rt.devices, func(d *device) bool { return strings.EqualFold(d.name, name) }); i >= 0 {
		return rt.devices[i]
	}
	return nil
}

func (rt *runtime) device(name string) (*device, error) {
	rt.mu.RLock()
	defer rt.mu.RUnlock()
	if d := rt.findDevice(name); d != nil {
		return d, nil
	}
	return nil, fmt.Errorf("no device %q: there are %q", name, deviceNames(rt.devices))
}

func deviceNames(devices []*device) []string {
	return mapped(devices, func(d *device) string { return d.name })
}
