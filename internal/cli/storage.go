package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/plugins"
	"github.com/tffs/tffs/plugins/gcs"
	"github.com/tffs/tffs/transaction"
)

// storage is the global flags that shape the filesystem, and what has been built from them.
type storage struct {
	root  *cobra.Command
	token string
	debug bool
	set   []string

	plain, inside *filesystem.FS
	// flagFor names the flag that gave each setting, if one did.
	flagFor map[string]string
}

func (s *storage) addFlags(root *cobra.Command) {
	s.root = root
	flags := root.PersistentFlags()
	flags.StringVar(&s.token, "tx", "", "work inside the transaction of this `token`")
	flags.BoolVar(&s.debug, "debug", false, "log every request to standard error")
	flags.String("endpoint", "", "reach gs:// at this `URL`")
	flags.Bool("anonymous", false, "send no credentials, as for a public bucket")
	flags.String("billing-project", "", "the `project` that pays for a requester-pays bucket")
	flags.StringArrayVar(&s.set, "set", nil, "give a setting of tffs config as `name=value` (repeatable)")
}

// inTransaction is true for an empty token too: a script whose variable is unset
// must fail, not write outside its transaction.
func (s *storage) inTransaction() bool { return s.root.PersistentFlags().Changed("tx") }

// fs returns the filesystem that a command works in, which under --tx is the
// transaction's. It is built on first use, and closed when the command ends.
func (a *app) fs(ctx context.Context) (*filesystem.FS, error) {
	if a.storage.inside != nil {
		return a.storage.inside, nil
	}
	fsys, err := a.plainFS()
	if err != nil || !a.storage.inTransaction() {
		return fsys, err
	}
	tx, err := join(ctx, fsys, a.storage.token)
	if err != nil {
		return nil, err
	}
	a.storage.inside = tx.FS()
	return a.storage.inside, nil
}

func join(ctx context.Context, fsys *filesystem.FS, token string) (*transaction.Tx, error) {
	if _, err := transaction.DecodeToken(token); err != nil {
		return nil, usageError{err}
	}
	return transaction.Join(ctx, fsys, token, nil)
}

// fsOutsideTx is fs for a command that cannot be part of a transaction.
func (a *app) fsOutsideTx() (*filesystem.FS, error) {
	if a.storage.inTransaction() {
		return nil, usagef("this command takes no --tx")
	}
	return a.plainFS()
}

func (a *app) plainFS() (*filesystem.FS, error) {
	s := &a.storage
	if s.plain != nil {
		return s.plain, nil
	}
	values, err := s.settings()
	if err != nil {
		return nil, err
	}
	var opts gcs.Options
	if s.debug {
		opts.Logger = slog.New(slog.NewTextHandler(a.msg, &slog.HandlerOptions{Level: slog.LevelDebug}))
	}
	if s.plain, err = plugins.NewFS(&plugins.Options{GCS: &opts}); err != nil {
		return nil, err
	}
	if len(values) > 0 {
		if err := s.plain.Configure("gs", values); err != nil {
			return nil, usageError{err}
		}
	}
	return s.plain, nil
}

// explainAccess adds what the flags can do about a bucket that turned us away.
func (s *storage) explainAccess(err error) error {
	if errors.Is(err, gcs.ErrNoCredentials) {
		return fmt.Errorf("%w, or add --anonymous", err) // it ends in a list of remedies
	}
	at, ok := errors.AsType[*fs.PathError](err)
	if !ok || !errors.Is(err, fs.ErrPermission) || filesystem.ParseURI(at.Path).Scheme != "gs" {
		return err
	}
	settings, _ := s.plain.Settings("gs") // without them the general advice will do
	for _, setting := range settings {
		if setting.Name == "anonymous" && setting.Value == "true" {
			return withRemedy(err, "no credentials were sent, because of "+cmp.Or(s.flagFor[setting.Name], setting.Source))
		}
	}
	return withRemedy(err, "check the account's roles, or to read a public bucket add --anonymous")
}

// settings returns what the flags set, by the names that the plugin uses.
func (s *storage) settings() (map[string]string, error) {
	values := map[string]string{}
	s.flagFor = map[string]string{}
	for _, pair := range s.set {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, usagef("--set takes name=value, not %q", pair)
		}
		name = strings.ReplaceAll(strings.ToLower(name), "-", "_")
		values[name], s.flagFor[name] = value, "--set"
	}
	for _, name := range []string{"endpoint", "anonymous", "billing-project"} {
		if flag := s.root.PersistentFlags().Lookup(name); flag.Changed {
			setting := strings.ReplaceAll(name, "-", "_")
			values[setting], s.flagFor[setting] = flag.Value.String(), "--"+name
		}
	}
	return values, nil
}
