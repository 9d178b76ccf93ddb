package cli

import (
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/vbauerster/cupwriter"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

const (
	// progressDelay keeps a quick command from flashing a bar.
	progressDelay = 300 * time.Millisecond
	// rateWindow is how far back the rate looks.
	rateWindow = 5 * time.Second
)

// A progress counts work, and shows it as a bar with the rate and the time left
// if standard error is a terminal. It is safe for concurrent use.
type progress struct {
	label             string
	start             time.Time
	bytes, totalBytes atomic.Int64
	files, totalFiles atomic.Int64
	// growing says that more work may yet be found, so the time left is unknown.
	growing atomic.Bool

	samples []sample // only the bar's goroutine uses them
	stop    chan struct{}
	stopped chan struct{}
}

type sample struct {
	at   time.Time
	done int64
}

// startProgress starts counting. The caller must call close. What is printed
// meanwhile appears above the bar.
func (a *app) startProgress(label string) *progress {
	p := &progress{label: label, start: time.Now(), stop: make(chan struct{}), stopped: make(chan struct{})}
	go func() {
		defer close(p.stopped)
		if a.quiet || !a.msg.terminal {
			return
		}
		select {
		case <-time.After(progressDelay):
			if !a.typing.Load() {
				p.show(a.msg, a.out)
			}
		case <-p.stop:
		}
	}()
	return p
}

// expect adds n bytes to the work ahead.
func (p *progress) expect(n int64) { p.totalBytes.Add(n) }

// add counts n bytes as done.
func (p *progress) add(n int64) { p.bytes.Add(n) }

// Write counts the bytes of a stream as done.
func (p *progress) Write(b []byte) (int, error) {
	p.add(int64(len(b)))
	return len(b), nil
}

// close removes the bar. Call it once.
func (p *progress) close() {
	close(p.stop)
	<-p.stopped
}

// show draws the bar until close is called.
func (p *progress) show(msg, out *output) {
	console := cupwriter.New(fromMargin{msg.file}, false)
	console.SetTermFd(msg.fd)
	screen := mpb.New(mpb.WithConsoleWriter(console))
	// The bar reads our counters when it draws, which spares each count a message to it.
	fill := func(style mpb.BarFiller) mpb.BarFiller {
		return mpb.BarFillerFunc(func(w io.Writer, s decor.Statistics) error {
			s.Current, s.Total = p.position()
			return style.Fill(w, s)
		})
	}
	bar := screen.AddBar(0, mpb.BarFillerMiddleware(fill),
		mpb.PrependDecorators(decor.Name(p.label)),
		mpb.AppendDecorators(decor.Any(func(decor.Statistics) string { return p.status(time.Now()) })))
	sharing := []*output{msg}
	if out.terminal {
		sharing = append(sharing, out)
	}
	for _, o := range sharing {
		o.divert(screen)
	}
	<-p.stop
	for _, o := range sharing {
		o.divert(o.file)
	}
	bar.Abort(true)
	screen.Wait()
}

// fromMargin starts each frame in the first column. The terminal's echo of Ctrl-C
// moves the cursor, and the bar would otherwise be erased only from there.
type fromMargin struct{ io.Writer }

func (w fromMargin) Write(frame []byte) (int, error) {
	n, err := w.Writer.Write(append([]byte{'\r'}, frame...))
	return max(n-1, 0), err
}

// position is in bytes, or in files where no bytes move.
func (p *progress) position() (done, total int64) {
	if p.movesBytes() {
		return p.bytes.Load(), p.totalBytes.Load()
	}
	return p.files.Load(), p.totalFiles.Load()
}

func (p *progress) movesBytes() bool {
	return p.totalBytes.Load() > 0 || p.bytes.Load() > 0 || p.totalFiles.Load() == 0
}

func (p *progress) status(now time.Time) string {
	done, total := p.position()
	rate := p.rate(now, done)
	more, text := "", ""
	if p.growing.Load() {
		more = "+"
	}
	if files := p.totalFiles.Load(); files > 1 || !p.movesBytes() {
		text = fmt.Sprintf("%s/%s%s files  ", humanize.Comma(p.files.Load()), humanize.Comma(files), more)
	}
	switch {
	case !p.movesBytes():
		text += fmt.Sprintf("%.0f/s", rate)
	case total < done || total == 0:
		text += fmt.Sprintf("%s  %s/s", byteSize(done), byteSize(int64(rate)))
	default:
		text += fmt.Sprintf("%s/%s%s  %s/s", byteSize(done), byteSize(total), more, byteSize(int64(rate)))
	}
	if more == "" && total > done && rate > 0 {
		text += fmt.Sprintf("  %s left", time.Duration(float64(total-done)/rate+1)*time.Second)
	}
	return text
}

// rate is the work done each second, lately.
func (p *progress) rate(now time.Time, done int64) float64 {
	if len(p.samples) == 0 {
		p.samples = []sample{{at: p.start}}
	}
	for len(p.samples) > 1 && now.Sub(p.samples[1].at) > rateWindow {
		p.samples = p.samples[1:]
	}
	first := p.samples[0]
	p.samples = append(p.samples, sample{now, done})
	return float64(done-first.done) / now.Sub(first.at).Seconds()
}
