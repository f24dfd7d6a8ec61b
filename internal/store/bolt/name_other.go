//go:build !linux

package bolt

import "io/fs"

// surelyLeadsTo is a short cut that only Linux has.
func surelyLeadsTo(string, fs.FileInfo) bool { return false }
