package filesystem_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"sync"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/crc"
	"github.com/tffs/tffs/internal/proptest"
)

func TestReadRangesGivesEachRangeItsBytesAndChecksum(t *testing.T) {
	fsys, _ := newRemote(t)
	data := randomBytes(3 << 20)
	f := openNew(t, fsys, data)
	proptest.Check(t, func(t *rapid.T) {
		ranges := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) filesystem.Range {
			off := rapid.IntRange(0, len(data)).Draw(t, "offset")
			return filesystem.Range{Offset: int64(off), Data: make([]byte, rapid.IntRange(0, len(data)-off).Draw(t, "length"))}
		}), 0, 6).Draw(t, "ranges")
		sums, err := f.ReadRanges(t.Context(), ranges)
		if err != nil {
			t.Fatal(err)
		}
		for i, r := range ranges {
			if want := data[r.Offset:][:len(r.Data)]; !bytes.Equal(r.Data, want) || sums[i] != crc.Checksum(want) {
				t.Fatalf("range %d, %d bytes at %d, is wrong", i, len(r.Data), r.Offset)
			}
		}
	})
}

func TestManySmallRangesShareRequests(t *testing.T) {
	fsys, r := newRemote(t)
	f := openNew(t, fsys, randomBytes(4<<20))
	var ranges []filesystem.Range
	for off := int64(0); off < 4<<20; off += 1024 {
		ranges = append(ranges, filesystem.Range{Offset: off, Data: make([]byte, 1000)})
	}
	_, err := f.ReadRanges(t.Context(), ranges)
	check(t, err)
	if r.reads != 8 {
		t.Errorf("%d ranges took %d requests, want one wave of 8", len(ranges), r.reads)
	}
}

func TestRangesOutsideTheFileAreRefusedBeforeAnyRequest(t *testing.T) {
	fsys, r := newRemote(t)
	f := openNew(t, fsys, randomBytes(10))
	for off, want := range map[int64]error{-1: fs.ErrInvalid, 7: io.ErrUnexpectedEOF, math.MaxInt64: io.ErrUnexpectedEOF} {
		_, err := f.ReadRanges(t.Context(), []filesystem.Range{{Data: make([]byte, 4)}, {Offset: off, Data: make([]byte, 4)}})
		wantError(t, err, want)
	}
	if r.reads != 0 {
		t.Errorf("%d requests were made", r.reads)
	}
}

// wholeReads are the ways to read all of a file.
var wholeReads = map[string]func(*testing.T, *filesystem.File) ([]byte, error){
	"ReadAt": func(t *testing.T, f *filesystem.File) ([]byte, error) {
		p := make([]byte, f.Info().Size)
		n, err := f.ReadAt(t.Context(), p, 0)
		return p[:n], err
	},
	"Read": func(t *testing.T, f *filesystem.File) ([]byte, error) { return io.ReadAll(f.NewReader(t.Context())) },
	"WriteTo": func(t *testing.T, f *filesystem.File) ([]byte, error) {
		var out bytes.Buffer
		_, err := f.NewReader(t.Context()).WriteTo(&out)
		return out.Bytes(), err
	},
}

func TestWholeReadsNoticeWhatTheLinkDid(t *testing.T) {
	data := randomBytes(5<<20 + 3)
	const victim = 2 << 20
	for _, c := range []struct {
		name   string
		damage func(body []byte, at int64) []byte
		want   error
	}{
		{"nothing", func(body []byte, _ int64) []byte { return body }, nil},
		{"a flipped bit", func(body []byte, at int64) []byte { body[at] ^= 1; return body }, filesystem.ErrCorrupt},
		{"a short body", func(body []byte, at int64) []byte { return body[:at] }, io.ErrUnexpectedEOF},
	} {
		for way, read := range wholeReads {
			t.Run(c.name+"/"+way, func(t *testing.T) {
				fsys, r := newRemote(t)
				r.tamper = func(off int64, body []byte) []byte {
					if off <= victim && victim < off+int64(len(body)) {
						return c.damage(body, victim-off)
					}
					return body
				}
				got, err := read(t, openNew(t, fsys, data))
				wantError(t, err, c.want)
				if err == nil && !bytes.Equal(got, data) || err != nil && len(got) == len(data) {
					t.Errorf("got %d of %d bytes with error %v", len(got), len(data), err)
				}
			})
		}
	}
}

func TestBulkReadRepeatsAfterDamageOnTheWay(t *testing.T) {
	fsys, r := newRemote(t)
	data := randomBytes(2 << 20)
	put(t, fsys, "far://b/f", data)
	r.tamper = func(_ int64, body []byte) []byte {
		body[0], r.tamper = ^body[0], nil
		return body
	}
	got, err := fsys.ReadFile(t.Context(), "far://b/f", nil)
	if err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and error %v", len(got), err)
	}
}

func TestDamageThatAPluginReportsIsNotHiddenByARepeat(t *testing.T) {
	fsys, r := newRemote(t)
	f := openNew(t, fsys, randomBytes(100))
	r.failOnce = filesystem.ErrCorrupt
	_, err := f.ReadRanges(t.Context(), []filesystem.Range{{Offset: 50, Data: make([]byte, 50)}})
	wantError(t, err, filesystem.ErrCorrupt)
}

func TestReaderKeepsTheContractsOfIO(t *testing.T) {
	fsys, _ := newRemote(t)
	data := randomBytes(300)
	f := openNew(t, fsys, data)
	check(t, iotest.TestReader(f.NewReader(t.Context()), data))
	check(t, iotest.TestReader(f.NewRangeReader(t.Context(), 10, 20), data[10:30]))
	check(t, iotest.TestReader(f.NewRangeReader(t.Context(), 290, math.MaxInt64), data[290:]))
	check(t, iotest.TestReader(io.NewSectionReader(f.ReaderAt(t.Context()), 0, 300), data))
	_, err := io.ReadAll(f.NewRangeReader(t.Context(), -1, 5))
	wantError(t, err, fs.ErrInvalid)
	check(t, f.Close())
	_, err = io.ReadAll(f.NewReader(t.Context()))
	wantError(t, err, fs.ErrClosed)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestStuckStreamsBoundTheirMemoryAndDoNotStopOthers(t *testing.T) {
	fsys, r := newRemote(t)
	data := randomBytes(12 << 20)
	f := openNew(t, fsys, data)
	const streams = 20
	errGaveUp := errors.New("gave up")
	stuck, release := make(chan struct{}), make(chan struct{})
	var wg sync.WaitGroup
	for range streams {
		wg.Go(func() {
			_, err := f.NewReader(t.Context()).WriteTo(writerFunc(func([]byte) (int, error) {
				stuck <- struct{}{}
				<-release
				return 0, errGaveUp
			}))
			wantError(t, err, errGaveUp)
		})
		<-stuck
	}
	got, err := wholeReads["WriteTo"](t, f)
	if err != nil || !bytes.Equal(got, data) {
		t.Errorf("got %d bytes and error %v", len(got), err)
	}
	close(release)
	wg.Wait()
	// 24 large pieces in all, of 1 MiB here, and at most three small ones a stream.
	if ahead, most := r.fetched-int64(len(data)), int64(24<<20+streams*3*256<<10); ahead > most {
		t.Errorf("the stuck streams fetched %d bytes, want at most %d", ahead, most)
	}
}
