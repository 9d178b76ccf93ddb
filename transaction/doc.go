// Package transaction publishes a set of files whole or not at all, on any
// storage whose plugin has conditional writes, and with no server.
//
// A transaction belongs to one directory, its root. [Begin] starts one, and
// [Tx.FS] is an ordinary FS in which changes below the root are staged and reads
// see them. [Tx.Commit] decides it with one conditional write and then moves the
// files into place, lowest [filesystem.Rank] first. If the process dies before
// that write nothing appears, and if it dies after it the next process to use
// the root finishes the job.
//
// Committed transactions of one root are serializable over the files that they
// read and write. One that another writer overtook fails with [ErrConflict], and
// can be run again.
//
// # Several processes
//
// [Tx.Share] returns a token, which is plain text. Other processes [Join] with
// it, stage files and [Tx.Leave]. Any holder commits or aborts.
//
// # Reading
//
// [View] runs a function that sees all or none of each transaction.
// [ReadThrough] promises less, never writes and adds no round trip. A program
// that uses neither sees the files change one by one, in the order of their ranks.
//
// # Upkeep
//
// [Status] and [Inspect] report on a token and on a root. [Recover] clears away
// what dead processes left.
//
// docs/transactions.md has the promises, the limits and the stored format.
package transaction
