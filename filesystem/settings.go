package filesystem

import (
	"fmt"
	"io/fs"
	"strings"
)

// FlushCaches makes every plugin forget what it has cached.
func (fsys *FS) FlushCaches() {
	for _, p := range fsys.distinctPlugins() {
		if c, ok := p.(CacheFlusher); ok {
			c.FlushCaches()
		}
	}
}

// Settings returns the settings in force for the plugin that serves a scheme.
func (fsys *FS) Settings(scheme string) ([]Setting, error) {
	c, err := fsys.configurable(scheme)
	if c == nil {
		return nil, pathError("settings", scheme+"://", err)
	}
	return c.Settings(), nil
}

// Configure changes settings, by name, of the plugin that serves a scheme: all
// of them or none. An unknown name is [fs.ErrNotExist], and a value that does
// not parse [fs.ErrInvalid].
func (fsys *FS) Configure(scheme string, values map[string]string) error {
	c, err := fsys.configurable(scheme)
	if c != nil {
		err = c.Configure(values)
	} else if err == nil && len(values) > 0 {
		err = fmt.Errorf("this plugin has no settings: %w", fs.ErrNotExist)
	}
	return pathError("configure", scheme+"://", err)
}

// configurable returns nil for a plugin without settings.
func (fsys *FS) configurable(scheme string) (Configurable, error) {
	p, err := fsys.pluginFor(URI{Scheme: strings.ToLower(scheme)})
	c, _ := p.(Configurable)
	return c, err
}
