package txname

import "testing"

func TestLooksLikeToken(t *testing.T) {
	for text, want := range map[string]bool{
		"tffs1.0-ab.cd": true, " tffs1.\n": true, "tffs2.x": true,
		"tffs": false, "tffs.old": false, "tffs-run.1": false, "tffs1.d/run": false,
	} {
		if LooksLikeToken(text) != want {
			t.Errorf("%q: got %t", text, !want)
		}
	}
}
