// Package workspace makes, inspects and removes the folders that agents work in.
package workspace

import (
	"io/fs"
	"os"
)

// RemoveAll removes a folder, also where tools have made parts of it read-only,
// as Go does with its module cache.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if root, err := os.OpenRoot(dir); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700) // the second removal reports what is still wrong
			}
			return nil
		})
	}
	return os.RemoveAll(dir)
}
