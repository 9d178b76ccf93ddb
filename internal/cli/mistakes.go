package cli

import (
	"errors"
	"io/fs"
	"runtime"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tffs/tffs/filesystem"
)

// explainFlag recognises a negative number, such as the slice -3:, taken for flags.
func explainFlag(_ *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && strings.IndexAny(unknown.GetSpecifiedShortnames(), "0123456789") == 0 {
		return withRemedy(err, "write -- before an argument that starts with -")
	}
	return err
}

// explainSpelling says why a path that was not found may not mean what it seems to.
func explainSpelling(err error) error {
	missing, ok := errors.AsType[*fs.PathError](err)
	if !ok || !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	scheme := filesystem.ParseURI(missing.Path).Scheme
	switch path := missing.Path; {
	case path == "~" || strings.HasPrefix(path, "~/"):
		return withRemedy(err, "only a shell expands ~, and not inside quotes")
	case strings.Contains(path, `\`) && (runtime.GOOS != "windows" || scheme != "" && scheme != "file"):
		return withRemedy(err, `here \ is part of a name, and only / separates directories`)
	case strings.TrimSpace(path) != path:
		return withRemedy(err, "the path starts or ends with white space")
	}
	return err
}
