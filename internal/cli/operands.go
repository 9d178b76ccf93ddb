package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/internal/transfer"
)

// operands turns the paths that a file command is given into the ones it works on.
type operands struct {
	raw       bool
	fromStdin bool
	// recursive says that a directory stands for its contents too.
	recursive bool
}

func (o *operands) addRawFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.raw, "raw", false, "take * ? [ as ordinary characters, not wildcards")
}

// addRecursiveFlag adds -r, and -R for those whose fingers know that.
func (o *operands) addRecursiveFlag(cmd *cobra.Command, usage string) {
	cmd.Flags().BoolVarP(&o.recursive, "recursive", "r", false, usage)
	cmd.Flags().BoolVarP(&o.recursive, "recurse", "R", false, usage)
	cmd.Flags().Lookup("recurse").Hidden = true
}

func (o *operands) addStdinFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVarP(&o.fromStdin, "read-paths-from-stdin", "I", false, "read paths from standard input, one a line")
}

// isPattern reports whether arg may have to be expanded.
func (o *operands) isPattern(arg string) bool { return !o.raw && filesystem.IsPattern(arg) }

// checkTarget refuses a destination URI that would be kept as it is spelled, when
// that is seldom meant. On a disk the shell has had its say.
func (o *operands) checkTarget(uri string) error {
	u := filesystem.ParseURI(uri)
	if u.Scheme == "" || o.raw {
		return nil
	}
	if o.isPattern(uri) {
		return usagef("the destination %s has a wildcard; if that is part of its name, add --raw", uri)
	}
	if dir := strings.TrimSuffix(u.Path, "/"); u.Scheme != "file" && dir != "" && (dir == "/" || dir != path.Clean(dir)) {
		return usagef("the destination %s has //, . or .. in it, which a bucket keeps as part of the name; if that is meant, add --raw", uri)
	}
	return nil
}

// each yields what args name, and then what standard input does under -I. It
// goes on after an error.
func (a *app) each(ctx context.Context, fsys *filesystem.FS, o operands, args []string) iter.Seq2[transfer.Path, error] {
	return func(yield func(transfer.Path, error) bool) {
		for _, arg := range args {
			// The shell has expanded a local pattern already, and a name that it
			// found must not be expanded again.
			if ctx.Err() != nil || !o.expand(ctx, fsys, arg, filesystem.ParseURI(arg).Scheme == "", yield) {
				return
			}
		}
		if !o.fromStdin {
			return
		}
		lines := bufio.NewScanner(a.input(ctx, pipeName))
		for lines.Scan() {
			line := strings.TrimPrefix(lines.Text(), "\ufeff")
			if strings.TrimSpace(line) != "" && !o.expand(ctx, fsys, line, true, yield) {
				return
			}
		}
		if err := lines.Err(); err != nil {
			yield(transfer.Path{}, fmt.Errorf("read paths from standard input: %w", err))
		}
	}
}

// expand yields what arg names. With mayBeName, a file spelled exactly so wins
// over the pattern.
func (o *operands) expand(ctx context.Context, fsys *filesystem.FS, arg string, mayBeName bool, yield func(transfer.Path, error) bool) bool {
	if !o.isPattern(arg) {
		return yield(transfer.Path{URI: arg}, nil)
	}
	if mayBeName {
		if _, err := fsys.Stat(ctx, arg, nil); err == nil {
			return yield(transfer.Path{URI: arg}, nil)
		} else if !errors.Is(err, fs.ErrNotExist) && filesystem.ParseURI(arg).Scheme != "" {
			return yield(transfer.Path{}, err)
		}
	}
	// As in gcloud, a final ** stands for files.
	filesOnly := strings.Contains(arg[strings.LastIndexByte(arg, '/')+1:], "**")
	matched, covered := false, ""
	for info, err := range fsys.Glob(ctx, arg, nil) {
		if err != nil {
			return yield(transfer.Path{}, err)
		}
		if info.IsDir && filesOnly || covered != "" && strings.HasPrefix(info.URI, covered) {
			continue
		}
		if info.IsDir && o.recursive {
			covered = info.URI
		}
		if info.URI == pipeName {
			info.URI = "./" + pipeName
		}
		if matched = true; !yield(transfer.Path{URI: info.URI, Info: &info}, nil) {
			return false
		}
	}
	return matched || yield(transfer.Path{}, noMatchError(arg))
}

// A noMatchError is a pattern that matched nothing.
type noMatchError string

func (e noMatchError) Error() string {
	return string(e) + ": nothing matches; if this is a name and not a pattern, add --raw"
}

func (noMatchError) Is(target error) bool { return target == fs.ErrNotExist }
