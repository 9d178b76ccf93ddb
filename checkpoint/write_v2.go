package checkpoint

import (
	"io"
	"slices"

	"github.com/tffs/tffs/checkpoint/internal/bundle"
	"github.com/tffs/tffs/filesystem"
)

var errTooManyShards = invalidf("a checkpoint cannot have more than %d shards: raise MaxShardSize", bundle.MaxShards)

// v2Encoder writes data files as the tensors come, and the index last.
type v2Encoder struct {
	files       *fileSeries
	dest        destination
	limit       int64
	host, hosts int
	planned     [][]checkedSpec
	// shards is part of every data file's name. It is 0 if it cannot be known
	// before the end; the files are then written under scratch names and renamed.
	shards  int
	written []string

	index   *indexBuilder
	current *bundle.Entry
}

func newV2Encoder(files *fileSeries, dest destination, planned [][]checkedSpec, opts SaveOptions) *v2Encoder {
	e := &v2Encoder{
		files: files, dest: dest, limit: opts.MaxShardSize, host: opts.Host, hosts: opts.Hosts,
		planned: planned, index: newIndexBuilder(len(opts.Plan)),
	}
	sized := opts.Plan != nil && !slices.ContainsFunc(planned, func(shard []checkedSpec) bool {
		return slices.ContainsFunc(shard, func(c checkedSpec) bool { return c.size == unknownSize })
	})
	if e.limit == 0 || sized {
		e.shards = max(len(planned), e.hosts)
	}
	return e
}

func (e *v2Encoder) begin(c checkedSpec) (_ io.Writer, err error) {
	if e.current, err = e.index.add(c); err != nil {
		return nil, err
	}
	if len(e.written) == 0 || overflows(e.files.written(), c.size, e.limit) {
		if err := e.nextShard(); err != nil {
			return nil, err
		}
	}
	e.current.Shard, e.current.Offset, e.current.Size = e.host+len(e.written)-1, e.files.written(), c.size
	return e.files, nil
}

func (e *v2Encoder) end(sum uint32) error {
	e.current.CRC = sum
	return nil
}

func (e *v2Encoder) nextShard() error {
	i := len(e.written)
	if i == bundle.MaxShards {
		return errTooManyShards
	}
	if e.shards == 0 {
		e.written = append(e.written, e.files.scratchName(e.dest.prefix))
		return e.files.next(e.written[i], 0)
	}
	if i == len(e.planned) {
		return invalidf("a string tensor changed during the save")
	}
	e.written = append(e.written, bundle.DataName(e.dest.prefix, e.host+i, e.shards))
	return e.files.next(e.written[i], plannedBytes(e.planned[i]))
}

func (e *v2Encoder) finish() (uri string, files []string, err error) {
	if e.hosts == 0 {
		err = e.index.checkCoverage()
	}
	if err == nil && len(e.written) == 0 {
		err = e.nextShard() // TensorFlow expects a data file, if only an empty one
	}
	if err == nil {
		err = e.files.finishRank()
	}
	if err == nil && e.shards == 0 {
		err = e.nameShards()
	}
	if err != nil {
		return "", nil, err
	}
	if e.hosts > 0 {
		// The partial index tells Merge that this host is done, so it must not overtake the data.
		if err := e.files.wait(); err != nil {
			return "", nil, err
		}
		return e.dest.prefix, nil, writeIndex(e.files, partialIndexName(e.dest.prefix, e.host, e.hosts), e.index, e.shards)
	}
	index := e.dest.prefix + bundle.IndexSuffix
	return e.dest.prefix, append(e.written, index), writeIndex(e.files, index, e.index, e.shards)
}

func (e *v2Encoder) nameShards() error {
	if err := e.files.wait(); err != nil {
		return err
	}
	e.shards = len(e.written)
	for i, scratch := range e.written {
		final := bundle.DataName(e.dest.prefix, i, e.shards)
		e.written[i] = final
		e.files.start(func() error {
			_, err := e.files.fsys.Rename(e.files.ctx, scratch, final, &filesystem.RenameOptions{If: e.files.cond, Rank: rankData})
			return err
		})
	}
	return e.files.endRank()
}

func writeIndex(files *fileSeries, uri string, index *indexBuilder, shards int) error {
	if err := files.next(uri, 0); err != nil {
		return err
	}
	if err := index.encode(files, shards); err != nil {
		return err
	}
	if size := files.written(); size > bundle.MaxIndexSize {
		return invalidf("an index of %d bytes is above the limit of 1 GiB", size)
	}
	return files.finish()
}
