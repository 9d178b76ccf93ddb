// Package system holds what the benchmark needs from the operating system. Only
// Linux has all of it; elsewhere there are no peers and no memory figures.
package system
