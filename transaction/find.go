package transaction

import (
	"context"
	"errors"
	"io/fs"

	"github.com/tffs/tffs/filesystem"
)

// Find returns a transaction that has read, changed or added the file at uri, or
// [ErrNotFound]. Inside a transaction that is the one of fsys. Outside, it joins
// the oldest open, shared one that has the file, looking in the directory of uri
// and then in each one above.
func Find(ctx context.Context, fsys *filesystem.FS, uri string, _ *Options) (*Tx, error) {
	if tx, inside := From(fsys); inside {
		if tx.has(uri) {
			return tx, nil
		}
		return nil, opError("find", uri, ErrNotFound)
	}
	r, err := openRoot(fsys, filesystem.Dir(uri))
	for err == nil {
		var tx *Tx
		if tx, err = r.find(ctx, uri); tx != nil {
			return tx, nil
		}
		above := filesystem.Dir(r.uri)
		switch {
		case err != nil:
		case above == r.uri:
			err = ErrNotFound
		default:
			r, err = openRoot(fsys, above)
		}
	}
	return nil, opError("find", uri, err)
}

// find returns nil if no transaction of this root has the file.
func (r *root) find(ctx context.Context, uri string) (*Tx, error) {
	found, err := r.inspect(ctx)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		return nil, nil
	}
	for _, info := range found.Transactions {
		if err != nil || info.Token == "" {
			continue
		}
		var tx *Tx
		if tx, err = Join(ctx, r.fsys, info.Token, nil); err == nil && tx.has(uri) {
			return tx, nil
		}
	}
	return nil, err
}

// has reports whether the transaction is open and has an entry for uri.
func (tx *Tx) has(uri string) bool {
	name, inside := tx.nameOf(uri)
	_, known := tx.entry(name)
	return inside && known && tx.usable() == nil
}

// FindOrBegin is [Find], but if no transaction has the file it adds it to one:
// that of fsys, or else a new, shared one on the directory of uri. Two processes
// that call it at the same moment may each begin their own, and then at most
// one of them can commit a change to the file.
func FindOrBegin(ctx context.Context, fsys *filesystem.FS, uri string, opts *Options) (*Tx, error) {
	tx, err := Find(ctx, fsys, uri, opts)
	if !errors.Is(err, ErrNotFound) {
		return tx, err
	}
	if tx, inside := From(fsys); inside {
		if err := tx.Add(ctx, uri); err != nil {
			return nil, err
		}
		return tx, nil
	}
	if tx, err = Begin(ctx, fsys, filesystem.Dir(uri), opts); err != nil {
		return nil, err
	}
	if err = tx.Add(ctx, uri); err == nil {
		_, err = tx.Share(ctx)
	}
	if err != nil {
		_ = tx.Abort(ctx) // otherwise Recover clears it
		return nil, err
	}
	return tx, nil
}
