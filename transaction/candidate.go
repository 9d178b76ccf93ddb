package transaction

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/tffs/tffs/filesystem"
	"github.com/tffs/tffs/transaction/internal/record"
)

// A candidate is the plan that one call of Commit proposes.
type candidate struct {
	root     *root
	plan     storedPlan // whose name is empty until it is stored
	first    bool       // the root has no HEAD yet
	unsynced bool       // a file was staged with NoSync
	// objection is a reason to abort that needs no look at the storage.
	objection error

	listed    folder
	leftovers folder // once published
}

// validate stores the plan and checks it, in one round trip. It returns a reason
// to abort, or else a failure to find out.
func (c *candidate) validate(ctx context.Context) (objection, err error) {
	if c.objection != nil {
		return c.objection, nil
	}
	var lost, changed, blocked, unfit error
	err = together(
		func() error { return objectionTo(&lost, c.checkStaged(ctx)) },
		func() error { return objectionTo(&changed, c.checkVersions(ctx)) },
		func() error { return objectionTo(&blocked, c.checkWay(ctx)) },
		func() error { return objectionTo(&unfit, c.store(ctx)) },
		func() error {
			// Asked now, so that publishing does not have to find out.
			_, err := c.root.fsys.CanMove(ctx, c.root.at(inFolder(c.plan.ID, "")))
			return err
		},
	)
	if objection = cmp.Or(lost, blocked, changed, unfit); objection != nil {
		return objection, nil
	}
	return nil, err
}

// objectionTo moves an error that rules out the commit to objection.
func objectionTo(objection *error, err error) error {
	o, blocked := errors.AsType[*obstacle](err)
	switch {
	case blocked && errors.Is(o, filesystem.ErrNotDir):
		*objection = &ConflictError{o.uri, "was made a file by another writer"}
	case blocked:
		*objection = fmt.Errorf("%w, as it could not be published: %w", ErrAborted, o)
	case errors.Is(err, ErrConflict) || errors.Is(err, ErrAborted):
		*objection = err
	default:
		return err
	}
	return nil
}

// store writes the plan, once, and makes all that it needs durable.
func (c *candidate) store(ctx context.Context) error {
	if c.plan.name != "" {
		return nil
	}
	r, dir, name := c.root, inFolder(c.plan.ID, ""), record.NewName(record.PlanPrefix)
	version, err := r.create(ctx, dir+name, c.plan.Plan)
	if err == nil {
		err = r.checkLengths(ctx, c.plan.Plan)
	}
	if err == nil {
		err = r.fsys.SyncDir(ctx, r.at(dir), &filesystem.SyncOptions{Tree: c.unsynced})
	}
	if err == nil {
		err = r.syncDirs(ctx, record.ControlDir, "")
	}
	if err != nil {
		return err
	}
	// A process that died may have made the root itself and never synced that.
	for dir := r.uri; c.first && dir != filesystem.Dir(dir); {
		dir = filesystem.Dir(dir)
		_ = r.fsys.SyncDir(ctx, dir, nil) // those above the root need not be ours to open
	}
	c.plan.name, c.plan.version = name, version
	return nil
}

func (c *candidate) checkVersions(ctx context.Context) error {
	return each(ctx, c.root, c.plan.Entries, func(e record.Entry) error {
		if e.IsDir() {
			return nil
		}
		info, err := c.root.stat(ctx, e.Path)
		switch {
		case err != nil:
			return err
		case e.Op == record.Put && info.IsDir:
			return &ConflictError{c.root.at(e.Path), "was made a directory by another writer"}
		}
		return versionConflict(c.root.at(e.Path), e.Noted, versionOf(info))
	})
}

func (c *candidate) checkWay(ctx context.Context) error {
	if err := c.root.checkDirs(ctx, changedPaths(c.plan.Entries)...); err != nil {
		return err
	}
	return cmp.Or(c.root.checkLinks(ctx, c.plan.Plan), c.root.checkPermission(c.plan.Plan))
}

// checkStaged finds a staged file that is gone. After the commit point it would
// pass for published.
func (c *candidate) checkStaged(ctx context.Context) (err error) {
	if c.listed, err = c.root.listFolder(ctx, c.plan.ID); err != nil {
		return err
	}
	for _, e := range c.plan.Entries {
		if e.Staged != nil && c.listed[e.Staged.Name].Version != e.Staged.Version {
			return fmt.Errorf("%w: what was staged for %s is gone, as after tffs tx recover", ErrAborted, c.root.at(e.Path))
		}
	}
	return nil
}

// publish is called once HEAD names the plan.
func (c *candidate) publish(ctx context.Context) error {
	if err := c.root.publish(ctx, &c.plan); err != nil {
		return err
	}
	c.leftovers = maps.Clone(c.listed)
	for name := range c.leftovers {
		if isScratch(name) {
			delete(c.leftovers, name) // as of the plan, which was being written
		}
	}
	delete(c.leftovers, c.plan.name)
	for _, e := range c.plan.Entries {
		if e.Staged != nil {
			delete(c.leftovers, e.Staged.Name)
		}
	}
	return nil
}
