package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// releaseVersion is set by the linker in scripts/release.sh.
var releaseVersion string

type versionJSON struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func buildInfo() versionJSON {
	v := versionJSON{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		v.Version = build.Main.Version
	}
	v.Version = cmp.Or(releaseVersion, v.Version)
	return v
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "version",
		Short:             "Print the version",
		Example:           "  tffs version --json",
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(*cobra.Command, []string) error {
			if v := buildInfo(); a.json {
				a.out.json(v)
			} else {
				a.out.printf("tffs %s %s %s\n", v.Version, v.Go, v.Platform)
			}
			return nil
		},
	}
}
