package filesystem

import (
	"errors"
	"fmt"
	"io/fs"
)

// A Condition makes a change depend on the state of a path. The zero Condition
// always holds. One that does not hold gives [ErrPrecondition].
type Condition struct {
	kind    conditionKind
	version string
}

type conditionKind uint8

const (
	always conditionKind = iota
	ifAbsent
	ifVersion
)

// IfAbsent holds when no file is at the path. Its failure is also [fs.ErrExist].
func IfAbsent() Condition { return Condition{kind: ifAbsent} }

// IfVersion holds when the file at the path has this [Info.Version].
func IfVersion(version string) Condition { return Condition{ifVersion, version} }

// IsZero reports whether c always holds.
func (c Condition) IsZero() bool { return c.kind == always }

// Absent reports whether c is [IfAbsent].
func (c Condition) Absent() bool { return c.kind == ifAbsent }

// Version returns the version that c asks for, if it is an [IfVersion].
func (c Condition) Version() (string, bool) { return c.version, c.kind == ifVersion }

// Check returns the error that a plugin gives for c when the path holds the
// given version, or no file. It is nil if c holds.
func (c Condition) Check(version string, exists bool) error {
	switch {
	case c.kind == ifAbsent && exists:
		return fmt.Errorf("%w: %w", ErrPrecondition, fs.ErrExist)
	case c.kind == ifVersion && !exists:
		return fmt.Errorf("%w: want version %s, found no file", ErrPrecondition, c.version)
	case c.kind == ifVersion && version != c.version:
		return fmt.Errorf("%w: want version %s, found %s", ErrPrecondition, c.version, version)
	}
	return nil
}

// explain adds fs.ErrExist to the failure of IfAbsent, so that a plugin may pass
// on its storage's bare refusal.
func (c Condition) explain(err error) error {
	if c.Absent() && errors.Is(err, ErrPrecondition) && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w: %w", cause(err), fs.ErrExist)
	}
	return err
}

// String describes c.
func (c Condition) String() string {
	switch c.kind {
	case ifAbsent:
		return "if absent"
	case ifVersion:
		return "if version " + c.version
	}
	return "always"
}
