package gcs

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tffs/tffs/filesystem"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	emulatorVariable = "STORAGE_EMULATOR_HOST"

	fromDefault   = "default"
	fromOptions   = "options"
	fromConfigure = "configure"

	appendCompose = "compose"
	appendRewrite = "rewrite"
)

// config is Options with every value decided, so that zero means zero.
type config struct {
	Options
	sources map[string]string // by the name of the setting
}

// A setting ties a field of Options to its name, variable and default.
type setting struct {
	name, variable, fallback, description string
	field                                 field
}

// A field is a value that can be read and written as text.
type field struct {
	given  func() bool // the caller of New set it
	format func() string
	parse  func(string) error
}

func (o *Options) settings() []setting {
	return []setting{
		{"endpoint", "TFFS_GCS_ENDPOINT", defaultEndpoint, "address of the service",
			textField(&o.Endpoint, func(s string) (string, error) { return parseEndpoint(s, "https") })},
		{"anonymous", "TFFS_GCS_ANONYMOUS", "false", "send no credentials", boolField(&o.Anonymous)},
		{"billing_project", "TFFS_GCS_BILLING_PROJECT", "", "project that pays for requester-pays buckets",
			textField(&o.BillingProject, parseProject)},
		{"block_size", "GCS_READ_CACHE_BLOCK_SIZE_MB", "1", "unit of the block cache; 0 turns it off",
			sizeField(&o.BlockSize, mib, 0)},
		{"block_cache_size", "GCS_READ_CACHE_MAX_SIZE_MB", "64", "budget of the block cache; with 0 each open file buffers one block",
			sizeField(&o.BlockCacheBytes, mib, 0)},
		{"block_max_staleness", "GCS_READ_CACHE_MAX_STALENESS", "0", "how long a block is kept; 0 is for ever",
			durationField(&o.BlockMaxStaleness, 0)},
		{"stat_max_age", "GCS_STAT_CACHE_MAX_AGE", "5", "how long others' changes may go unseen; 0 turns the stat cache off",
			durationField(&o.StatMaxAge, 0)},
		{"stat_max_entries", "GCS_STAT_CACHE_MAX_ENTRIES", "4096", "size of the stat cache; 0 is no limit",
			countField(&o.StatMaxEntries, 0)},
		{"part_size", "TFFS_GCS_PART_SIZE", "8MiB", "most bytes that one upload request carries", sizeField(&o.PartSize, 1, 1)},
		{"upload_memory", "TFFS_GCS_UPLOAD_MEMORY", "88MiB", "budget for the buffers of all writers",
			sizeField(&o.UploadMemory, 1, 4*minPage)},
		{"no_compose", "TFFS_GCS_NO_COMPOSE", "false", "send large files as one resumable stream", boolField(&o.NoCompose)},
		{"append_mode", "GCS_APPEND_MODE", appendCompose, "compose sends the new bytes; rewrite, the whole object",
			textField(&o.AppendMode, parseAppendMode)},
		{"check_dirs", "TFFS_GCS_CHECK_DIRS", "false", "refuse a file onto a directory or below a file", boolField(&o.CheckDirs)},
		{"max_requests", "TFFS_GCS_MAX_REQUESTS", "256", "most requests in flight", countField(&o.MaxRequests, 1)},
		{"max_retries", "TFFS_GCS_MAX_RETRIES", "10", "repeats of a request while nothing advances", countField(&o.MaxRetries, 0)},
		{"retry_pause", "TFFS_GCS_RETRY_PAUSE", "100ms", "first pause between tries", durationField(&o.RetryPause, time.Microsecond)},
		{"retry_timeout", "TFFS_GCS_RETRY_TIMEOUT", "2m", "how long after the last progress a try may start",
			durationField(&o.RetryTimeout, time.Millisecond)},
		{"stall_timeout", "TFFS_GCS_STALL_TIMEOUT", "30s", "how long a request may go without moving a byte",
			durationField(&o.StallTimeout, time.Millisecond)},
		{"no_hedge", "TFFS_GCS_NO_HEDGE", "false", "never send a second copy of a slow request", boolField(&o.NoHedge)},
	}
}

// newConfig takes each value from opts, or else the environment, or else its default.
func newConfig(opts Options) (*config, error) {
	c := &config{Options: opts, sources: map[string]string{}}
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	for _, s := range c.settings() {
		text, source := s.fallback, fromDefault
		if s.field.given() {
			text, source = s.field.format(), fromOptions
		} else if value := strings.TrimSpace(c.Getenv(s.variable)); value != "" {
			text, source = value, s.variable
		}
		if err := c.set(s, text, source); err != nil {
			return nil, err
		}
	}
	if host := strings.TrimSpace(c.Getenv(emulatorVariable)); host != "" && c.sources["endpoint"] == fromDefault {
		endpoint, err := parseEndpoint(host, "http")
		if err != nil {
			return nil, badValue(emulatorVariable, host, err)
		}
		c.Endpoint, c.sources["endpoint"] = endpoint, emulatorVariable
	}
	c.reconcile()
	return c, nil
}

// with returns a copy of c that has the given values.
func (c *config) with(values map[string]string) (*config, error) {
	next := &config{Options: c.Options, sources: maps.Clone(c.sources)}
	settings := next.settings()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(settings, func(s setting) bool {
			return strings.EqualFold(name, s.name) || strings.EqualFold(name, s.variable)
		})
		if i < 0 {
			return nil, fmt.Errorf("no setting is named %q: %w", name, fs.ErrNotExist)
		}
		if err := next.set(settings[i], strings.TrimSpace(values[name]), fromConfigure); err != nil {
			return nil, err
		}
	}
	next.reconcile()
	return next, nil
}

func (c *config) set(s setting, text, source string) error {
	c.sources[s.name] = source
	if err := s.field.parse(text); err != nil {
		if source == s.variable {
			return badValue(s.variable, text, err)
		}
		return badValue(s.name, text, err)
	}
	return nil
}

func badValue(name, text string, err error) error {
	return fmt.Errorf("%w: %s=%q: %w", fs.ErrInvalid, name, text, err)
}

// reconcile adjusts the values that depend on others.
func (c *config) reconcile() {
	if c.sources["block_cache_size"] == fromDefault {
		c.BlockCacheBytes = max(c.BlockCacheBytes, 2*c.BlockSize)
	}
	if c.sources["upload_memory"] == fromDefault {
		c.UploadMemory = max(c.UploadMemory, 4*c.PartSize)
	}
	c.PartSize = min(c.PartSize, c.UploadMemory/4)
}

func (c *config) describe() []filesystem.Setting {
	var all []filesystem.Setting
	for _, s := range c.settings() {
		all = append(all, filesystem.Setting{
			Name: s.name, Value: s.field.format(), Source: c.sources[s.name],
			Description: s.description + " (" + s.variable + ")",
		})
	}
	return all
}

func newField[T comparable](p *T, format func(T) string, parse func(string) (T, error)) field {
	return field{
		given:  func() bool { return *p != *new(T) },
		format: func() string { return format(*p) },
		parse:  func(text string) (err error) { *p, err = parse(text); return err },
	}
}

// numberField reads Off as 0, and refuses values below least.
func numberField[T ~int | ~int64](p *T, least T, format func(T) string, parse func(string) (T, error)) field {
	return newField(p, func(n T) string { return format(max(n, 0)) }, func(text string) (T, error) {
		n, err := parse(text)
		if err == nil && n < least {
			err = fmt.Errorf("want at least %s", format(least))
		}
		return n, err
	})
}

func textField(p *string, parse func(string) (string, error)) field {
	return newField(p, func(s string) string { return s }, parse)
}

func boolField(p *bool) field { return newField(p, strconv.FormatBool, parseBool) }

func countField(p *int, least int) field {
	return numberField(p, least, strconv.Itoa, func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil {
			return 0, errors.New("want a whole number")
		}
		return n, nil
	})
}

// sizeField takes a size such as "16MiB", or a bare number of units.
func sizeField(p *int64, unit, least int64) field {
	return numberField(p, least, formatSize, func(text string) (int64, error) {
		scale := uint64(1)
		if _, err := strconv.ParseFloat(text, 64); err == nil {
			scale = uint64(unit)
		}
		n, err := humanize.ParseBytes(text)
		// Fractions and commas would be rounded or dropped in silence.
		if err != nil || strings.ContainsAny(text, ".,") || n > 1<<50/scale {
			return 0, errors.New("want a whole number, with or without a unit such as MiB")
		}
		return int64(n * scale), nil
	})
}

func formatSize(n int64) string {
	switch {
	case n == 0:
		return "0"
	case n%mib == 0:
		return fmt.Sprint(n/mib, "MiB")
	case n%kib == 0:
		return fmt.Sprint(n/kib, "KiB")
	}
	return fmt.Sprint(n, "B")
}

// durationField takes a duration such as "250ms", or a bare number of seconds.
func durationField(p *time.Duration, least time.Duration) field {
	return numberField(p, least, time.Duration.String, func(text string) (time.Duration, error) {
		if seconds, err := strconv.ParseUint(text, 10, 64); err == nil {
			// TensorFlow's users write "for ever" as a huge number.
			return time.Duration(min(seconds, uint64(math.MaxInt64/time.Second))) * time.Second, nil
		}
		d, err := time.ParseDuration(text)
		if err != nil {
			return 0, errors.New("want whole seconds, or a duration such as 250ms")
		}
		return d, nil
	})
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "1", "true", "yes", "on":
		return true, nil
	case "0", "false", "no", "off":
		return false, nil
	}
	return false, errors.New("want true or false")
}

func parseAppendMode(text string) (string, error) {
	mode := cmp.Or(strings.ToLower(text), appendCompose)
	if mode != appendCompose && mode != appendRewrite {
		return "", errors.New("want compose or rewrite")
	}
	return mode, nil
}

func parseProject(text string) (string, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return "", errors.New("want a project's ID or number")
	}
	return text, nil
}
