package checkpoint_test

import (
	"io/fs"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/tensor"
)

func symlink(t *testing.T, target, name string) {
	if err := os.Symlink(target, name); err != nil {
		t.Skip(err)
	}
}

func TestNoSaveWritesThroughALink(t *testing.T) {
	for _, direct := range []bool{false, true} {
		for name, suffixes := range map[string][]string{"m.safetensors": {""}, "m": {".index", ".data-00000-of-00001"}} {
			// As in a Hugging Face cache, where revisions share the files that they link to.
			s, blobs, snapshot, other := newStore(t), t.TempDir()+"/", t.TempDir()+"/", t.TempDir()+"/"
			s.save(blobs+name, s.weightsOf(1), nil)
			s.save(other+name, s.weightsOf(2), nil)
			for _, suffix := range suffixes {
				symlink(t, blobs+name+suffix, snapshot+name+suffix)
			}
			saveErr := checkpoint.Save(t.Context(), s.FS, snapshot+name, s.weightsOf(2), &checkpoint.SaveOptions{NoTransaction: direct})
			_, copyErr := checkpoint.Copy(t.Context(), s.FS, other+name, snapshot, &checkpoint.CopyOptions{NoTransaction: direct})
			_, convertErr := checkpoint.Convert(t.Context(), s.FS, other+name, snapshot+name, &checkpoint.ConvertOptions{NoTransaction: direct})
			s.holds(blobs+name, s.weightsOf(1))
			for _, err := range []error{saveErr, copyErr, convertErr} {
				s.fails(err, fs.ErrInvalid, "link")
			}
		}
	}
}

func TestACastThroughALinkToItsDestinationIsInPlace(t *testing.T) {
	s, dir, weights := newStore(t), t.TempDir(), tensorMap{"w": tensor.Scalar[float32](1e9)}
	s.save(dir+"/step-1.safetensors", weights, nil)
	symlink(t, "step-1.safetensors", dir+"/best.safetensors")
	_, err := checkpoint.Convert(t.Context(), s.FS, dir+"/best.safetensors", dir+"/step-1.safetensors", &checkpoint.ConvertOptions{Cast: tensor.Float16})
	s.holds(dir+"/best.safetensors", weights)
	s.fails(err, fs.ErrInvalid, "do not fit")
}

func TestShardsAreNotSavedUnderAShardsName(t *testing.T) {
	for _, c := range []struct {
		format      checkpoint.Format
		name, shard string
	}{
		{checkpoint.Safetensors, "/m.safetensors", "/m-00001-of-00003.safetensors"},
		{checkpoint.V1, "/m", "/m-00001-of-00003"},
	} {
		s, opts := newStore(t), &checkpoint.SaveOptions{Format: c.format, MaxShardSize: 16}
		s.save("mem://b/old"+c.name, s.weightsOf(1), opts)
		s.save("mem://b/new"+c.name, s.weightsOf(2), opts)
		_, copyErr := checkpoint.Copy(t.Context(), s.FS, "mem://b/new"+c.shard, "mem://b/old"+c.shard, nil)
		saveErr := checkpoint.Save(t.Context(), s.FS, "mem://b/old"+c.shard, s.weightsOf(2), opts)
		s.holds("mem://b/old"+c.shard, s.weightsOf(1))
		s.fails(copyErr, fs.ErrInvalid, "one shard")
		s.fails(saveErr, fs.ErrInvalid, "one shard")
	}
}

func TestACopyToAnIndexLeavesTheSingleFileAlone(t *testing.T) {
	s := newStore(t)
	s.save("mem://b/m.safetensors", s.weightsOf(1), nil)
	s.save("mem://b/new.safetensors", s.weightsOf(2), nil)
	_, err := checkpoint.Copy(t.Context(), s.FS, "mem://b/new.safetensors", "mem://b/m.safetensors.index.json", nil)
	s.check(err)
	s.holds("mem://b/m.safetensors", s.weightsOf(1))
	s.holds("mem://b/m.safetensors.index.json", s.weightsOf(2))
}

func TestExportsAreASeriesOfTheirOwn(t *testing.T) {
	s := newStore(t)
	s.train(s.manager(memRun, nil), 1, 2, 3)
	exports := []string{"ckpt-1.safetensors", "ckpt-2.safetensors", "ckpt-3.safetensors"}
	for _, name := range exports {
		s.save(memRun+"/"+name, s.weightsOf(0), nil)
	}
	s.prune(memRun, 2, checkpoint.PruneOptions{Unlisted: true}, 1)
	s.hasFiles(memRun, append(runFiles(2, 3), exports...)...)

	s.drop(memRun + "/checkpoint")
	_, err := s.manager(memRun, &checkpoint.ManagerOptions{Keep: 1}).Prune(t.Context(), &checkpoint.PruneOptions{Unlisted: true})
	s.fails(err, checkpoint.ErrAmbiguous, "ckpt-N.safetensors")
}

func TestDataWrittenUnderARetiredNameStays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, data := newStore(t), "/ckpt-1.data-00000-of-00001"
		s.save("mem://b/backup/ckpt-1", s.weightsOf(1), nil)
		s.train(s.manager(memRun, &checkpoint.ManagerOptions{Keep: 1}), 1, 2)
		time.Sleep(time.Minute)
		// A pruner comes by while step 1 is being put back, data first.
		s.put(memRun+data, s.get("mem://b/backup"+data))
		s.prune(memRun, 1, checkpoint.PruneOptions{})
		s.put(memRun+"/ckpt-1.index", s.get("mem://b/backup/ckpt-1.index"))
		s.holds(memRun+"/ckpt-1", s.weightsOf(1))
	})
}

func TestPruneKeepsTheLatestHoweverItIsSpelled(t *testing.T) {
	for _, latest := range []string{"../run/ckpt-1", "run/ckpt-1"} {
		s := newStore(t)
		s.train(s.manager(memRun, nil), 0, 1, 2)
		s.putState(memRun, "ckpt-0", "ckpt-1", "ckpt-2", latest)
		s.holds(memRun, s.weightsOf(1))
		s.prune(memRun, 1, checkpoint.PruneOptions{}, 0)
		s.holds(memRun, s.weightsOf(1))
	}
}

func TestACopyTellsOfTheSingleFileThatHidesIt(t *testing.T) {
	s := newStore(t)
	s.save("mem://b/best/m.safetensors", s.weightsOf(1), nil)
	s.save("mem://b/new/m.safetensors", s.weightsOf(2), &checkpoint.SaveOptions{MaxShardSize: 16})
	for dst, notes := range map[string]int{"mem://b/best/": 1, "mem://b/empty/": 0} {
		report, err := checkpoint.Copy(t.Context(), s.FS, "mem://b/new/m.safetensors", dst, nil)
		if s.check(err); len(report.Notes) != notes {
			t.Errorf("the copy to %s has the notes %q", dst, report.Notes)
		}
	}
	s.holds("mem://b/best/m.safetensors", s.weightsOf(1))
}
