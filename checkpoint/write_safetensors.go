package checkpoint

import (
	"io"

	"github.com/tffs/tffs/checkpoint/internal/safetensors"
	"github.com/tffs/tffs/filesystem"
)

// safetensorsEncoder writes each shard of a plan behind a header made beforehand.
type safetensorsEncoder struct {
	files   *fileSeries
	shards  [][]checkedSpec
	headers [][]byte
	uris    []string // of the shards, and then of the index if there is one
	index   []byte

	started int // shards
	left    int // tensors of the current one
}

func newSafetensorsEncoder(files *fileSeries, dest destination, shards [][]checkedSpec, metadata map[string]string, single bool) (*safetensorsEncoder, error) {
	e := &safetensorsEncoder{files: files, shards: shards}
	for _, shard := range shards {
		header, err := safetensorsHeader(shard, metadata).Encode()
		if err != nil {
			return nil, invalidf("%w", err)
		}
		e.headers = append(e.headers, header)
	}
	if single {
		e.uris = []string{dest.uri}
		return e, nil
	}
	index := safetensors.Index{WeightMap: map[string]string{}}
	var total int64
	for i, shard := range shards {
		e.uris = append(e.uris, safetensors.ShardName(dest.prefix, i, len(shards)))
		name := filesystem.Base(e.uris[i])
		for _, c := range shard {
			index.WeightMap[c.Name] = name
			total += c.size
		}
	}
	e.uris = append(e.uris, dest.prefix+safetensors.IndexSuffix)
	var err error
	e.index, err = index.Encode(total)
	return e, err
}

func safetensorsHeader(shard []checkedSpec, metadata map[string]string) *safetensors.Header {
	h := &safetensors.Header{Metadata: metadata, Checksums: safetensors.Present, Tensors: make([]safetensors.Tensor, len(shard))}
	for i, c := range shard {
		h.Tensors[i] = safetensors.Tensor{Name: c.Name, DType: c.DType, Shape: c.Shape, CRC: c.CRC32C.Value}
		if !c.CRC32C.Known {
			h.Checksums = safetensors.Absent
		}
	}
	return h
}

func (e *safetensorsEncoder) begin(checkedSpec) (io.Writer, error) {
	if e.left > 0 {
		return e.files, nil
	}
	return e.files, e.nextShard()
}

func (e *safetensorsEncoder) end(uint32) error {
	e.left--
	return nil
}

func (e *safetensorsEncoder) nextShard() error {
	i := e.started
	e.started, e.left = i+1, len(e.shards[i])
	return e.startFile(e.uris[i], e.headers[i], plannedBytes(e.shards[i]))
}

func (e *safetensorsEncoder) startFile(uri string, start []byte, rest int64) error {
	if err := e.files.next(uri, int64(len(start))+rest); err != nil {
		return err
	}
	_, err := e.files.Write(start)
	return err
}

func (e *safetensorsEncoder) finish() (uri string, files []string, err error) {
	if e.started == 0 {
		err = e.nextShard()
	}
	if err == nil {
		err = e.files.finishRank()
	}
	if uri = e.uris[len(e.uris)-1]; err != nil || e.index == nil {
		return uri, nil, err
	}
	if err := e.startFile(uri, e.index, 0); err != nil {
		return "", nil, err
	}
	return uri, e.uris, e.files.finish()
}
