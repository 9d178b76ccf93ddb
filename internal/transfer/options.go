package transfer

import (
	"errors"

	"github.com/tffs/tffs/filesystem"
)

// Options adjust a job. Each comment names the jobs that the field applies to.
type Options struct {
	// Observer follows every job. It must be set.
	Observer Observer
	// DryRun reports the events of any job, and changes nothing.
	DryRun bool
	// Rank gives the publish order of a file from its base name. Nil means 0.
	Rank func(name string) filesystem.Rank

	// Recursive lets Copy and Remove take directories.
	Recursive bool
	// NoClobber makes Copy and Move skip the files that exist.
	NoClobber bool
	// Placement says what the destination of Copy or Move is.
	Placement Placement
	// Exclude names what Copy and Sync leave alone.
	Exclude Filter
	// Atomic makes Copy and Sync publish all of their changes or none, in a
	// transaction on the destination. Events then tell what has been staged.
	Atomic bool
	// Delete makes Sync remove what the source lacks.
	Delete bool
	// SizeOnly makes Sync take files of one size to be equal.
	SizeOnly bool
	// IgnoreMissing makes Remove accept a path with nothing at it.
	IgnoreMissing bool
}

// A Placement relates sources to a destination.
type Placement int

const (
	// Guess puts the sources inside a destination that is a directory or ends in
	// a slash. Any other destination is the new name of the only source.
	Guess Placement = iota
	// Inside takes the destination as a directory, however many sources there are.
	Inside
	// Exactly takes the destination as the new name of the only source.
	Exactly
)

// An Observer follows a job. Its methods are called concurrently.
type Observer interface {
	// Expect adds to the work ahead. Bytes that turn out not to need copying are
	// taken off again.
	Expect(files, bytes int64)
	// Planned says that all of the work has been found.
	Planned()
	// Advance counts work as done, well or not.
	Advance(files, bytes int64)
	// Did reports what happened to one path.
	Did(Event)
	// Failed reports a path that the job could not deal with.
	Failed(error)
}

// An Event is what happened to one path, or in a dry run what would.
type Event struct {
	Action Action
	// Source is empty for an action on one path.
	Source, Target string
	Size           int64
	// Reason says why a file was skipped.
	Reason Reason
}

// An Action is the kind of an [Event].
type Action string

// The actions.
const (
	Copied     Action = "copy"
	Moved      Action = "move"
	Skipped    Action = "skip"
	Removed    Action = "remove"
	MadeDir    Action = "mkdir"
	RemovedDir Action = "rmdir"
)

// A Reason is why a file was skipped.
type Reason string

// The reasons.
const (
	Exists    Reason = "exists"
	Unchanged Reason = "unchanged"
	LinkedDir Reason = "linked-directory"
)

// A Summary counts the files of a job.
type Summary struct {
	Copied, Moved, Skipped, Removed, Failed int64
	// Bytes is the size of the files copied or moved.
	Bytes int64
}

// The refusals that a caller may be able to suggest a way round.
var (
	// ErrNeedsRecursive is a directory given without [Options.Recursive].
	ErrNeedsRecursive = errors.New("is a directory")
	// ErrNeedsDirectory is several sources and a destination that can take only one.
	ErrNeedsDirectory = errors.New("several sources need a directory to go into")
	// ErrLink is a symbolic link that lies below the destination.
	ErrLink = errors.New("is a symbolic link, which could lead out of the destination")
	// ErrBusy is a tree that holds a transaction which has not ended.
	ErrBusy = errors.New("has a transaction that has not ended")
	// ErrEmptySource is a Sync that would delete because its source has no file.
	ErrEmptySource = errors.New("holds no files, so nothing was deleted")
	// ErrWithheld is a file that was left alone to keep the order of ranks.
	ErrWithheld = errors.New("held back")
)
