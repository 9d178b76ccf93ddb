package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

func (a *app) rootCommand() *cobra.Command {
	root := group(&cobra.Command{
		Use:   "tffs",
		Short: "Files and checkpoints, on a local disk and in Google Cloud Storage",
		Long: `Files and checkpoints, on a local disk and in Google Cloud Storage.

A path is local, or a URI such as gs://bucket/name. Data goes to standard
output; messages and progress go to standard error.

Exit codes: 0 done, 1 failed, 2 usage, 3 not found, 4 corrupt, 5 conflict,
6 a check found something, 130 interrupted, 141 the output was closed.`,
		Example: `  tffs ls -l gs://my-bucket/run
  tffs cp -r gs://my-bucket/run .`,
		Version:       buildInfo().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	})
	addSection(root, "Files:", a.lsCommand(), a.statCommand(), a.duCommand(), a.catCommand(), a.cpCommand(),
		a.mvCommand(), a.syncCommand(), a.appendCommand(), a.mkdirCommand(), a.rmCommand(), a.cleanCommand())
	addSection(root, "Checkpoints:", a.ckptCommand())
	addSection(root, "Transactions:", a.txCommand())
	root.AddCommand(a.configCommand(), a.versionCommand())
	a.addGlobalFlags(root)
	root.SetFlagErrorFunc(explainFlag)
	return root
}

// addBuiltins adds cobra's help and completion commands, which left to themselves
// accept any word. The second keeps the output that root has now.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			group(cmd)
		case "help":
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, err := root.Find(args)
				if err == nil && len(rest) > 0 && topic.HasSubCommands() {
					return unknownCommand(topic, rest[0])
				}
				return err
			}
		}
	}
}

// addSection adds commands that the help lists under one title.
func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// group makes cmd a command that only holds others. Left to itself, cobra would
// answer a mistyped one with the help and exit code 0.
func group(cmd *cobra.Command, commands ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(commands...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.SuggestionsMinimumDistance = 1
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		return unknownCommand(cmd, args[0])
	}
	return cmd
}

func unknownCommand(parent *cobra.Command, name string) error {
	if near := parent.SuggestionsFor(name); len(near) > 0 {
		return usagef("unknown command %q; did you mean %s?", name, strings.Join(near, " or "))
	}
	return usagef("unknown command %q", name)
}

// unlimited is the upper bound of [argCount] for a list.
const unlimited = -1

// argCount accepts from least to most arguments, and shows the usage line otherwise.
func argCount(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		usage := fmt.Sprint(cmd.Parent().CommandPath(), " ", cmd.Use)
		switch {
		case len(args) < least:
			return usagef("too few arguments for %s", usage)
		case most != unlimited && len(args) > most:
			return usagef("too many arguments for %s", usage)
		}
		return nil
	}
}

// finishCommands gives every command what they all share.
func (a *app) finishCommands(cmd *cobra.Command) {
	if run := cmd.RunE; run != nil {
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			a.started = true
			return run(cmd, args)
		}
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = a.completePath
	}
	for _, sub := range cmd.Commands() {
		a.finishCommands(sub)
	}
}
