// Package durable helps what was written to outlast a power cut.
package durable

import "os"

// SyncFolder puts the names in a folder on disk, where the file system can do that.
func SyncFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	_ = dir.Sync()
	return dir.Close()
}
