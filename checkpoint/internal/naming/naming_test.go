package naming

import "testing"

func TestParse(t *testing.T) {
	for name, want := range map[string]Name{
		"":                             {},
		"m.ckpt-7":                     {Other, "m.ckpt-7", 0},
		"m-+0000-of-00002":             {Other, "m-+0000-of-00002", 0},
		"gs://b/m.index":               {Index, "gs://b/m", 0},
		"part-00000-of-00002.index":    {Index, "part-00000-of-00002", 0},
		"m.data-00001-of-00002":        {Data, "m", 2},
		"m.meta":                       {Graph, "m", 0},
		"m-?????-of-00012":             {V1Shard, "m", 12},
		"m-?????-of-?????":             {V1Shard, "m", 0},
		"m.safetensors":                {Safetensors, "m", 0},
		"m.safetensors.index.json":     {SafetensorsIndex, "m", 0},
		"m-00001-of-00003.safetensors": {SafetensorsShard, "m", 3},
	} {
		if got := Parse(name); got != want {
			t.Errorf("%q: got %+v, want %+v", name, got, want)
		}
	}
}
