package filesystem

import (
	"context"
	"errors"
	"io/fs"
)

// Stat describes the file or directory at uri. Where flat storage has both
// under one name, it is the file, and a final slash names the directory.
func (fsys *FS) Stat(ctx context.Context, uri string, opts *StatOptions) (Info, error) {
	at, err := fsys.locate(uri)
	if err != nil {
		return Info{}, pathError("stat", uri, err)
	}
	info, err := at.stat(ctx, orZero(opts))
	return info, pathError("stat", uri, err)
}

// Exists reports whether a file or a directory is at uri. Not being able to
// tell is an error.
func (fsys *FS) Exists(ctx context.Context, uri string, opts *StatOptions) (bool, error) {
	_, err := fsys.Stat(ctx, uri, opts)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

func (at place) stat(ctx context.Context, opts StatOptions) (Info, error) {
	if err := ctx.Err(); err != nil {
		return Info{}, err
	}
	if at.flat() && at.spelledAsDir() {
		return at.statFlatDir(ctx)
	}
	info, err := at.plugin.Stat(ctx, at.uri, opts)
	if err != nil {
		if err = at.explain(ctx, err, opts.FileOnly); !errors.Is(err, ErrIsDir) {
			return Info{}, err
		}
		info = Info{IsDir: true}
	}
	if at.uri.namesDir() && !info.IsDir {
		return Info{}, belowFileError{ErrNotDir}
	}
	return at.named(info), nil
}

// spelledAsDir reports whether the URI cannot be a file's.
func (at place) spelledAsDir() bool {
	return at.uri.namesDir() || at.flat() && at.uri.Key() == ""
}

// whyNoFile is the error for a call that wants a file and got a URI spelled as
// a directory's.
func (at place) whyNoFile(ctx context.Context) error {
	if _, err := at.stat(ctx, StatOptions{}); err != nil {
		return err
	}
	return ErrIsDir
}

// explainDir is explain for a call that wants a directory, where a plugin's
// ErrNotDir may be about the URI itself or about a parent.
func (at place) explainDir(ctx context.Context, err error) error {
	if at.flat() || !errors.Is(err, ErrNotDir) {
		return err
	}
	if _, statErr := at.withoutSlash().stat(ctx, StatOptions{}); errors.Is(statErr, ErrNotDir) {
		return statErr
	}
	return err
}

// explain turns a plugin's failure to find a file into the error that every
// storage gives for it.
func (at place) explain(ctx context.Context, err error, fileOnly bool) error {
	switch {
	case errors.Is(err, ErrNotDir):
		return belowFileError{cause(err)}
	case fileOnly || !at.flat() || !errors.Is(err, fs.ErrNotExist):
		return err
	}
	found, probeErr := at.hasFlatDir(ctx)
	switch {
	case found:
		return ErrIsDir
	case errors.Is(probeErr, fs.ErrPermission):
		return err // reading must work without the right to list
	case probeErr != nil:
		return probeErr
	case at.caps.Layout == FlatChecked && errors.Is(at.checkParents(ctx), ErrNotDir):
		return belowFileError{ErrNotDir}
	}
	return err
}
