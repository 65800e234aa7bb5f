// Package workspace makes, inspects and removes the folders that agents work in.
package workspace

import (
	"io/fs"
	"os"
	"syscall"
)

// folders is for fs.WalkDir. Root.FS would refuse names that are not UTF-8.
type folders struct{ root *os.Root }

func (f folders) Open(name string) (fs.File, error) {
	return f.root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
}

// RemoveAll removes a folder, also where tools have made parts of it read-only,
// as Go does with its module cache.
func RemoveAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if root, err := os.OpenRoot(dir); err == nil {
		defer root.Close()
		_ = fs.WalkDir(folders{root}, ".", func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				_ = root.Chmod(path, 0o700) // the second removal reports what is still wrong
			}
			return nil
		})
	}
	return os.RemoveAll(dir)
}
