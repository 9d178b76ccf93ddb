// Package transfer plans and runs copies, moves, syncs and removals of many files.
//
// Every job lists all that it will touch before it changes anything. That is what
// lets a failed listing stop all deletion, and keeps a job from meeting its own
// output. A long plan waits in a temporary file, so memory stays bounded.
//
// Files are published one rank at a time, lowest first, and removed highest
// first. A file is taken to need every file of lower rank in or below its
// directory: it is not published if one of those failed, and they are not
// removed while it stays.
//
// A job carries on past a file that fails. It tells its [Observer] and counts the
// failure in the [Summary]; the error that it returns is one that ended it.
package transfer
