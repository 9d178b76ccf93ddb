package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
)

// A shell waits for completions with the prompt frozen, so both are bounded.
const (
	completionTimeout = 3 * time.Second
	maxCompletions    = 1000
)

// completePath completes a URI by listing, and leaves a local path to the shell.
func (a *app) completePath(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	uri := filesystem.ParseURI(typed)
	if uri.Scheme == "" {
		return nil, cobra.ShellCompDirectiveDefault
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
	defer cancel()
	directive := cobra.ShellCompDirectiveNoFileComp
	fsys, err := a.fs(ctx)
	if err != nil || uri.Path == "" {
		return nil, directive
	}
	dir := typed[:strings.LastIndexByte(typed, '/')+1]
	opts := &filesystem.ListOptions{Prefix: typed[len(dir):], NamesOnly: true, Expect: maxCompletions}
	var found []cobra.Completion
	for info, err := range fsys.List(ctx, dir, opts) {
		if err != nil || len(found) == maxCompletions {
			break
		}
		// Cobra's protocol is lines and tabs, so a name with either cannot pass.
		if escape(info.Name) == info.Name {
			found = append(found, dir+info.Name)
		}
		if info.IsDir {
			directive |= cobra.ShellCompDirectiveNoSpace
		}
	}
	return found, directive
}
