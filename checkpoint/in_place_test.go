package checkpoint_test

import (
	"fmt"
	"io/fs"
	"testing"

	"github.com/tffs/tffs/checkpoint"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/tensor"
)

// linkTo returns another spelling of a local folder.
func linkTo(t *testing.T, dir string) string {
	link := t.TempDir() + "/current"
	symlink(t, dir, link)
	return link
}

func TestACopyNeverReplacesItsOwnSource(t *testing.T) {
	for _, where := range []string{"bucket", "linked folder"} {
		t.Run(where, func(t *testing.T) {
			s, dir, same := newStore(t), "mem://b/hub", "mem://b/hub"
			if where != "bucket" {
				dir = t.TempDir()
				same = linkTo(t, dir)
			}
			// Some published models number their shards from 0, and a copy numbers them from 1.
			weights, shard := s.weightsOf(1), func(i int) string { return fmt.Sprintf("m-%05d-of-00003.safetensors", i) }
			for i, name := range []string{"a", "b", "c"} {
				s.save(dir+"/"+shard(i), tensorMap{name: weights[name]}, nil)
			}
			s.put(dir+"/m.safetensors.index.json", fmt.Appendf(nil, `{"weight_map":{"a":%q,"b":%q,"c":%q}}`, shard(0), shard(1), shard(2)))
			for _, opts := range []checkpoint.CopyOptions{{NoTransaction: true}, {}, {DryRun: true}} {
				for _, dst := range []string{same, same + "/m.safetensors", same + "/" + shard(2)} {
					_, err := checkpoint.Copy(t.Context(), s.FS, dir, dst, &opts)
					s.holds(dir, weights)
					s.fails(err, fs.ErrInvalid, "a file of the source")
				}
			}
			for _, src := range []string{dir + "/m.safetensors", dir + "/n.safetensors"} {
				_, err := checkpoint.Copy(t.Context(), s.FS, src, same+"/n.safetensors", nil)
				s.check(err)
				s.holds(dir+"/n.safetensors", weights)
			}
		})
	}
}

func TestConvertingInPlaceNeedsATransaction(t *testing.T) {
	inBucket(t, gcstest.Options{}, func(t *testing.T, srv *gcstest.Server) {
		s, uri, weights := connectTo(t, srv), bucketRun+"/m.safetensors", tensorMap{}
		for i := range 4 {
			weights[fmt.Sprint("w", i)] = s.noise(uint64(i), tensor.Float32, 1<<18)
		}
		s.save(uri, weights, &checkpoint.SaveOptions{MaxShardSize: 1 << 20})
		// Each shard would be replaced before it has been read.
		opts := checkpoint.ConvertOptions{
			Rename: []checkpoint.Rename{{"w3", "a"}}, MaxShardSize: 1 << 20, Budget: 1 << 18, NoTransaction: true,
		}
		_, err := checkpoint.Convert(t.Context(), s.FS, uri, uri, &opts)
		s.holds(uri, weights)
		s.fails(err, fs.ErrInvalid, "without a transaction")

		opts.NoTransaction = false
		s.convert(uri, uri, opts)
		weights["a"] = weights["w3"]
		delete(weights, "w3")
		s.holds(uri, weights)

		// One file leaves the shards alone, and is itself replaced whole or not at all.
		for range 2 {
			s.convert(uri, uri, checkpoint.ConvertOptions{NoTransaction: true})
			s.holds(uri, weights)
		}
	})
}

func TestAShardPatternIsNoDestination(t *testing.T) {
	s, pattern := newStore(t), "mem://b/m-?????-of-00003"
	s.save("mem://b/m", s.weightsOf(1), &checkpoint.SaveOptions{Format: checkpoint.V1, MaxShardSize: 16})
	for dst, format := range map[string]checkpoint.Format{pattern: checkpoint.V1, "mem://b/n-?????-of-?????": "", pattern + ".safetensors": ""} {
		_, err := checkpoint.Convert(t.Context(), s.FS, pattern, dst, &checkpoint.ConvertOptions{Format: format})
		s.fails(err, fs.ErrInvalid, "pattern")
	}
	_, err := checkpoint.Copy(t.Context(), s.FS, pattern, "mem://b/n-?????-of-00003", nil)
	s.fails(err, fs.ErrInvalid, "pattern", "mem://b/n")
}

func TestASavedModelKeepsItsIndex(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.save(dir+"/variables/variables", s.weightsOf(1), nil)
	s.put(dir+"/saved_model.pb", nil)
	_, err := checkpoint.Convert(t.Context(), s.FS, dir, dir+"/variables/variables", &checkpoint.ConvertOptions{Format: checkpoint.V1})
	s.fails(err, fs.ErrInvalid, "no longer load")
	s.holds(dir, s.weightsOf(1))
}

func TestASavedModelIsRecognisedThroughALink(t *testing.T) {
	s, dir := newStore(t), t.TempDir()
	s.save(dir+"/variables/variables", s.weightsOf(1), nil)
	s.put(dir+"/saved_model.pb", nil)
	_, err := checkpoint.Convert(t.Context(), s.FS, linkTo(t, dir), dir+"/variables/variables", &checkpoint.ConvertOptions{Cast: tensor.BFloat16})
	s.fails(err, fs.ErrInvalid, "no longer load")
}
