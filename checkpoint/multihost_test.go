package checkpoint_test

import (
	"context"
	"io/fs"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/tensor"
	"github.com/tffs/tffs/transaction"
)

// cluster is a shared transaction in which hosts save rows of one table.
type cluster struct {
	*store
	tx    *transaction.Tx
	uri   string
	table *tensor.Tensor
}

func newCluster(s *store, uri string) *cluster {
	tx, err := transaction.Begin(s.t.Context(), s.FS, filesystem.Dir(uri), nil)
	s.check(err)
	return &cluster{s, tx, uri, s.noise(1, tensor.Float32, 6, 2)}
}

func (c *cluster) host(host, hosts int, rows tensor.Slice, whole tensorMap) {
	token, err := c.tx.Share(c.t.Context())
	c.check(err)
	tx, err := transaction.Join(c.t.Context(), c.FS, token, nil)
	c.check(err)
	w, err := checkpoint.Create(c.t.Context(), tx.FS(), c.uri, &checkpoint.SaveOptions{Host: host, Hosts: hosts})
	c.check(err)
	c.check(w.AddSlice("table", c.table.Shape(), rows, c.cut(c.table, rows)))
	for name, t := range whole {
		c.check(w.Add(name, t))
	}
	c.commit(w)
	c.check(tx.Leave())
}

func (c *cluster) merge(hosts int) error {
	return checkpoint.Merge(c.t.Context(), c.tx.FS(), c.uri, hosts, nil)
}

func TestHostsSaveOneCheckpoint(t *testing.T) {
	s := newStore(t)
	s.save(memRun+"/m", s.weightsOf(1), nil)
	c, step := newCluster(s, memRun+"/m"), tensor.Scalar("text")
	c.host(2, 3, rowsOf(4, 2), nil)
	s.fails(c.merge(3), fs.ErrNotExist, `2 of 3 hosts have not finished saving: "0", "1"`)
	c.host(0, 3, rowsOf(0, 4), nil)
	c.host(1, 3, rowsOf(4, 0), tensorMap{"step": step})
	s.check(c.merge(3))
	s.holds(c.uri, s.weightsOf(1))
	s.check(c.tx.Commit(t.Context()))
	s.holds(c.uri, tensorMap{"table": c.table, "step": step})
	s.hasFiles(memRun, "m.index", "m.data-00000-of-00003", "m.data-00001-of-00003", "m.data-00002-of-00003")
}

func TestMergeRefusesSharesThatDoNotFit(t *testing.T) {
	step := tensorMap{"step": tensor.Scalar[int64](1)}
	for phrase, second := range map[string]struct {
		rows  tensor.Slice
		whole tensorMap
	}{
		"covers [3:4": {rowsOf(4, 2), nil},
		"overlap":     {rowsOf(2, 4), nil},
		`host 1: tensor "step": it is written twice`: {rowsOf(3, 3), step},
	} {
		c := newCluster(newStore(t), memRun+"/m")
		c.host(0, 2, rowsOf(0, 3), step)
		c.host(1, 2, second.rows, second.whole)
		c.fails(c.merge(2), fs.ErrInvalid, phrase)
	}
}

func TestAManagerRecordsWhatHostsSaved(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, nil), 1)
	c := newCluster(s, memRun+"/ckpt-2")
	c.host(0, 2, rowsOf(0, 3), nil)
	c.host(1, 2, rowsOf(3, 3), nil)
	m, err := checkpoint.NewManager(c.tx.FS(), memRun, &checkpoint.ManagerOptions{Keep: 1})
	s.check(err)
	s.check(m.SaveFunc(t.Context(), 2, func(ctx context.Context, fsys *filesystem.FS, prefix string) error {
		return checkpoint.Merge(ctx, fsys, prefix, 2, nil)
	}))
	s.latestIs(memRun, "ckpt-1")
	s.check(c.tx.Commit(t.Context()))
	s.holds(memRun, tensorMap{"table": c.table})
	s.hasFiles(memRun, "checkpoint", "ckpt-2.index", "ckpt-2.data-00000-of-00002", "ckpt-2.data-00001-of-00002")
}
