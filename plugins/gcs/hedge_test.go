package gcs_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/gcstest"
	"github.com/tffs/tffs/plugins/gcs"
)

var (
	distant  = gcstest.Options{Latency: 30 * time.Millisecond}
	straggle = gcstest.Before(func(gcstest.Request) { time.Sleep(2 * time.Second) })
)

// The clock is simulated, so these times do not depend on the machine.
func TestStragglersAreOvertaken(t *testing.T) {
	data := random(40 * kib)
	for kind, run := range map[gcstest.Kind]func(*bed){
		gcstest.KindRead:    func(b *bed) { b.wantRead("a", data) },
		gcstest.KindStat:    func(b *bed) { b.size("a") },
		gcstest.KindList:    func(b *bed) { b.list("", nil) },
		gcstest.KindUpload:  func(b *bed) { b.write("b", data) },
		gcstest.KindCompose: func(b *bed) { b.write("b", data) },
	} {
		t.Run(string(kind), func(t *testing.T) {
			simulate(t, distant, gcs.Options{PartSize: 8 * kib, StatMaxAge: gcs.Off}, func(b *bed) {
				b.srv.Put(bucket, "a", data)
				timed := func() time.Duration {
					start := time.Now()
					run(b)
					return time.Since(start)
				}
				run(b)
				usual, hedges := timed(), b.plugin.Stats().Hedges
				b.srv.Inject(gcstest.On(kind, ""), straggle)
				if took := timed(); took > usual+500*time.Millisecond || b.plugin.Stats().Hedges != hedges+1 {
					b.Errorf("took %v, not %v: %+v\n%v", took, usual, b.plugin.Stats(), b.srv.Log())
				}
				time.Sleep(time.Minute)
				b.wantNoParts()
			})
		})
	}
}

func TestHedgeThatStragglesIsHedgedToo(t *testing.T) {
	simulate(t, distant, gcs.Options{}, func(b *bed) {
		b.write("first", one)
		b.srv.InjectN(2, named(gcstest.KindUpload, "a"), straggle)
		b.srv.InjectN(2, named(gcstest.KindRead, "a"), straggle)
		start := time.Now()
		b.write("a", two)
		b.wantRead("first", one)
		b.wantRead("a", two)
		if took := time.Since(start); took > time.Second || b.plugin.Stats().Hedges != 4 {
			b.Errorf("took %v: %+v", took, b.plugin.Stats())
		}
		time.Sleep(time.Minute)
		b.wantStored("a", two)
	})
}

func TestSlowServiceIsNotFloodedWithHedges(t *testing.T) {
	simulate(t, distant, gcs.Options{StatMaxAge: gcs.Off}, func(b *bed) {
		b.srv.Put(bucket, "a", one)
		b.srv.InjectAll(func(r gcstest.Request) bool { return r.Index%4 == 3 }, straggle)
		for range 200 {
			b.size("a")
		}
		if hedges := b.plugin.Stats().Hedges; hedges < 10 || hedges > 30 {
			b.Errorf("%d hedges for 200 calls", hedges)
		}
		time.Sleep(time.Minute)
	})
}

func TestLoserOfAHedgedCreateDoesNotBringAFileBack(t *testing.T) {
	for name, remover := range map[string]func(*bed) *bed{"we": func(b *bed) *bed { return b }, "others": (*bed).peer} {
		t.Run(name, func(t *testing.T) {
			simulate(t, distant, gcs.Options{}, func(b *bed) {
				b.write("first", one)
				b.srv.Inject(named(gcstest.KindUpload, "a"), straggle)
				b.must(b.tryWrite("a", one, filesystem.IfAbsent()))
				b.must(remover(b).fsys.Remove(b.Context(), root+"a", nil))
				time.Sleep(time.Minute)
				synctest.Wait()
				if b.wantNames("first"); b.plugin.Stats().Hedges != 1 {
					b.Errorf("%+v", b.plugin.Stats())
				}
			})
		})
	}
}

func TestHedgeLeavesNoDoubtAboutAFailedCondition(t *testing.T) {
	simulate(t, distant, gcs.Options{}, func(b *bed) {
		b.write("a", one)
		b.srv.Inject(named(gcstest.KindUpload, "a"), straggle)
		b.wantError(b.tryWrite("a", two, filesystem.IfAbsent()), filesystem.ErrPrecondition)
	})
}

func TestNoHedge(t *testing.T) {
	simulate(t, distant, gcs.Options{NoHedge: true}, func(b *bed) {
		b.srv.Inject(gcstest.At(5), straggle)
		for i := range 10 {
			b.write(fmt.Sprint(i), one)
		}
		if n := b.srv.Count(); n != 10 {
			b.Errorf("%d requests", n)
		}
	})
}
