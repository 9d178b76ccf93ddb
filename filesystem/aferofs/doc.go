// Package aferofs adapts between package filesystem and github.com/spf13/afero,
// in both directions.
//
// [New] shows any directory URI as an afero.Fs. [NewPlugin] serves any afero.Fs
// under a URI scheme.
package aferofs
