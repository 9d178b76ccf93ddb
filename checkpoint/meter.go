package checkpoint

import "github.com/tffs/tffs/tensor"

// A meter reports progress through a number of bytes.
type meter struct {
	report      func(done, total int64) // may be nil
	done, total int64
}

// expect adds a tensor to the work ahead. Only numbers have a known size in memory.
func (m *meter) expect(rec *record) {
	if rec.dtype.IsNumeric() {
		m.total += rec.bytes()
	}
}

func (m *meter) add(t *tensor.Tensor) { m.addBytes(int64(len(t.Bytes()))) }

func (m *meter) addBytes(n int64) {
	if m.done += n; m.report != nil {
		m.report(m.done, m.total)
	}
}
