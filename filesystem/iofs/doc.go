// Package iofs adapts between package filesystem and io/fs, in both directions.
//
// [New] shows any directory URI as an [io/fs.FS], for code such as
// [io/fs.WalkDir], net/http and html/template. [NewPlugin] serves any fs.FS, such
// as an embed.FS or a zip archive, under a URI scheme. Both only read.
package iofs
