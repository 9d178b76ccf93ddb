package cli

import (
	"context"
	"errors"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
)

func (a *app) catCommand() *cobra.Command {
	var paths operands
	span := wholeFile()
	cmd := &cobra.Command{
		Use:   "cat PATH...",
		Short: "Print files",
		Long: `Write files to standard output, one after another; - is standard input.

A whole file is checked against the storage's checksum, and its last bytes are
held back if that fails. A range has no checksum to be checked against.`,
		Example: `  tffs cat gs://my-bucket/run/checkpoint
  tffs cat -r 256-939 gs://my-bucket/data.bin    # both ends included
  tffs cat -r -48 gs://my-bucket/data.bin        # the last 48 bytes`,
		Args: argCount(1, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error { return a.cat(cmd.Context(), paths, args, span) },
	}
	cmd.Flags().VarP(&span, "range", "r", "print only the bytes FIRST-LAST, FIRST- or -COUNT, counting from 0")
	paths.addRawFlag(cmd)
	return cmd
}

func (a *app) cat(ctx context.Context, paths operands, args []string, span byteRange) error {
	fsys, err := a.fs(ctx)
	if err != nil {
		return err
	}
	for path, err := range a.each(ctx, fsys, paths, args) {
		if err == nil {
			err = a.stream(ctx, fsys, a.out, path.URI, span)
		}
		a.report(err)
	}
	return ctx.Err()
}

// stream writes a range of a file, or of a pipe, to w.
func (a *app) stream(ctx context.Context, fsys *filesystem.FS, w io.Writer, uri string, span byteRange) error {
	if isStream(uri) {
		return span.copy(w, a.input(ctx, uri))
	}
	f, err := fsys.Open(ctx, uri, span.openOptions())
	if err != nil {
		return err
	}
	defer f.Close()
	if span.fromEnd {
		span.offset = max(0, f.Info().Size-span.length)
	}
	_, err = f.NewRangeReader(ctx, span.offset, span.length).WriteTo(w)
	return err
}

// A byteRange is the value of cat --range.
type byteRange struct {
	text           string
	offset, length int64
	fromEnd        bool
}

func wholeFile() byteRange { return byteRange{length: math.MaxInt64} }

func (r *byteRange) String() string { return r.text }
func (r *byteRange) Type() string   { return "range" }

func (r *byteRange) Set(text string) error {
	from, to, dashed := strings.Cut(text, "-")
	first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 62)
	last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 62)
	switch {
	case from == "" && lastErr == nil:
		*r = byteRange{length: int64(last), fromEnd: true}
	case dashed && to == "" && firstErr == nil:
		*r = byteRange{offset: int64(first), length: math.MaxInt64}
	case firstErr != nil || lastErr != nil:
		return errors.New("want FIRST-LAST, FIRST- or -COUNT, such as 256-939")
	case last < first:
		return errors.New("the range ends before it starts")
	default:
		*r = byteRange{offset: int64(first), length: int64(last-first) + 1}
	}
	r.text = text
	return nil
}

// openOptions ask for the start of the range with the request that opens the file.
func (r *byteRange) openOptions() *filesystem.OpenOptions {
	if r.fromEnd {
		return &filesystem.OpenOptions{Prefetch: -1}
	}
	return &filesystem.OpenOptions{PrefetchOffset: r.offset, Prefetch: min(r.length, 1<<20)}
}

// copy writes the range of a stream to w.
func (r *byteRange) copy(w io.Writer, stream io.Reader) error {
	if r.fromEnd {
		return usagef("a range from the end needs a file, not a pipe")
	}
	_, err := io.CopyN(io.Discard, stream, r.offset)
	if err == nil {
		_, err = io.CopyN(w, stream, r.length)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
