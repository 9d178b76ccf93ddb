//go:build !unix

package transaction

// checkAccess passes every directory, as only trying would tell.
func checkAccess(string) error { return nil }
