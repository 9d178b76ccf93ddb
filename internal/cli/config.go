package cli

import (
	"cmp"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"
)

type settingJSON struct {
	Scheme      string   `json:"scheme"`
	Name        string   `json:"name"`
	Value       jsonText `json:"value"`
	Source      string   `json:"source"`
	Description string   `json:"description"`
}

func (a *app) configCommand() *cobra.Command {
	var long bool
	cmd := &cobra.Command{
		Use:   "config",
		Short: "Print the settings in force",
		Long: `Print each setting, its value and where that came from: a flag, an environment
variable or the default. There is no configuration file.`,
		Example: `  tffs config -l
  GCS_READ_CACHE_MAX_SIZE_MB=512 tffs config --json`,
		Args:              argCount(0, 0),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(*cobra.Command, []string) error { return a.config(long) },
	}
	cmd.Flags().BoolVarP(&long, "long", "l", false, "say what each setting does")
	return cmd
}

func (a *app) config(long bool) error {
	fsys, err := a.plainFS()
	if err != nil {
		return err
	}
	table := tabwriter.NewWriter(a.out, 0, 0, 2, ' ', 0)
	for _, scheme := range fsys.Schemes() {
		settings, err := fsys.Settings(scheme)
		if err != nil {
			return err
		}
		for _, s := range settings {
			s.Source = cmp.Or(a.storage.flagFor[s.Name], s.Source)
			if a.json {
				a.out.json(settingJSON{scheme, s.Name, jsonText(s.Value), s.Source, s.Description})
				continue
			}
			if long {
				s.Source += "\t" + s.Description
			}
			fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", scheme, s.Name, escape(s.Value), s.Source)
		}
	}
	return table.Flush()
}
