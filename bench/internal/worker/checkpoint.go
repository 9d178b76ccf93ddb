package worker

import (
	"errors"

	"github.com/tffs/tffs/bench/internal/workload"
	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/tensor"
)

func withFS(use func(*filesystem.FS) error) error {
	fsys, err := plugins.NewFS(nil)
	if err != nil {
		return err
	}
	return errors.Join(use(fsys), fsys.Close())
}

// timedFS includes setting up and closing, so that no work is left unmeasured.
func (j *job) timedFS(use func(*filesystem.FS) error) error {
	return j.timed(func() error { return withFS(use) })
}

// reading returns a function that opens the checkpoint in the first argument.
func (j *job) reading(use func(*checkpoint.Reader) error) func(*filesystem.FS) error {
	return func(fsys *filesystem.FS) error {
		r, err := checkpoint.Open(j.ctx, fsys, j.args[0], nil)
		if err != nil {
			return err
		}
		return errors.Join(use(r), r.Close())
	}
}

func (j *job) readingAll(into *map[string]*tensor.Tensor) func(*filesystem.FS) error {
	return j.reading(func(r *checkpoint.Reader) (err error) {
		*into, err = r.ReadAll(j.ctx, nil)
		return err
	})
}

// load reads every tensor: load URI
func (j *job) load() error {
	var tensors map[string]*tensor.Tensor
	if err := j.timedFS(j.readingAll(&tensors)); err != nil {
		return err
	}
	j.Digest = workload.DigestTensors(tensors)
	return nil
}

// names lists the tensors: names URI
func (j *job) names() error {
	var names []string
	err := j.timedFS(j.reading(func(r *checkpoint.Reader) error {
		for _, e := range r.Entries() {
			names = append(names, e.Name)
		}
		return nil
	}))
	j.Digest = workload.DigestNames(names)
	return err
}

// one reads one tensor: one URI NAME
func (j *job) one() error {
	var t *tensor.Tensor
	err := j.timedFS(j.reading(func(r *checkpoint.Reader) (err error) {
		t, err = r.Read(j.ctx, j.args[1], nil)
		return err
	}))
	if err == nil {
		j.Digest = workload.DigestTensors(map[string]*tensor.Tensor{j.args[1]: t})
	}
	return err
}

// save writes tensors that are already in memory: save FROM TO
func (j *job) save() error {
	var tensors map[string]*tensor.Tensor
	if err := withFS(j.readingAll(&tensors)); err != nil {
		return err
	}
	return j.timedFS(func(fsys *filesystem.FS) error {
		return checkpoint.Save(j.ctx, fsys, j.args[1], tensors, nil)
	})
}
