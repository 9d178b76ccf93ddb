package checkpoint

import (
	"context"

	"github.com/tffs/tffs/filesystem"
)

// filesAtOnce is how many of a checkpoint's files are opened or read together.
const filesAtOnce = 256

// A member is a file of a checkpoint, pinned at Open.
type member struct {
	uri    string
	number int // among the data files
	file   *filesystem.File
	info   filesystem.Info
	head   []byte // its first bytes, if Open needed them
	short  bool   // some tensor ends after it does
	err    error  // why its tensors cannot be read
}

// read returns n bytes from offset, which the caller has checked against the size.
func (m *member) read(ctx context.Context, offset, n int64) ([]byte, error) {
	if offset+n <= int64(len(m.head)) {
		return m.head[offset : offset+n], nil
	}
	data := make([]byte, n)
	have := copy(data, m.head[min(offset, int64(len(m.head))):])
	_, err := m.file.ReadRanges(ctx, []filesystem.Range{{Offset: offset + int64(have), Data: data[have:]}})
	return data, err
}

// readable reports why p cannot be read from its file, without reading.
func (p *piece) readable() error {
	m := p.member
	switch {
	case p.fault != nil:
		return p.fault
	case m.err != nil:
		return withoutPath(m.err)
	case p.offset+p.size <= m.info.Size:
		return nil
	}
	if what := foreignFormat(m.head); what != "" {
		return corruptf("the file is %s", what)
	}
	return corruptf("the file is cut short: it has %d bytes, and the tensor ends at %d", m.info.Size, p.offset+p.size)
}
