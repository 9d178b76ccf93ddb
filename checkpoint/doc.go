// Package checkpoint reads, writes, checks and keeps model checkpoints: those of
// TensorFlow (V1, V2 and the variables of a SavedModel) and safetensors. It needs
// no TensorFlow, and works on any storage that a [filesystem.FS] reaches.
//
// # Reading
//
// [Open] takes any spelling of a checkpoint and returns a [Reader], which lists
// the tensors with no further I/O. Choose how to read by how much must fit:
//
//   - [Reader.Read] for one tensor, or a slice of it;
//   - [Reader.ReadAll] for many, as fast as the storage allows;
//   - [Reader.Stream] for one tensor after another, under a memory budget;
//   - [Reader.Chunks] when a single tensor may not fit;
//   - [Reader.Map] to use local files where they lie.
//
// Every stored piece that is read whole is compared with its checksum, and
// [Reader.Verify] does so for all. A failure names the file, the tensor and the
// cause, as a [TensorError]. Damage is [filesystem.ErrCorrupt]; a checkpoint that
// was replaced or pruned while it was read is [filesystem.ErrChanged], and
// opening it again is the remedy.
//
// # Saving
//
// [Save] replaces a checkpoint atomically, and a [Writer] does so for one that is
// larger than memory. [SaveTree] and [Reader.Restore] go between checkpoints and
// named variables, with the object graph that TensorFlow needs. Several processes
// save one checkpoint with [SaveOptions.Hosts] and [Merge]. A [Manager] numbers
// the saves of a run, finds the latest and removes old ones.
//
// # Inspecting and converting
//
// [Reader.Stats] summarises values, and [Diff] compares two checkpoints of any
// formats. [Copy] copies one as a unit. [Convert] changes its format, and selects,
// renames and casts tensors while keeping the object graph true. All four work in
// bounded memory. Show the Notes of their reports to your users.
package checkpoint
