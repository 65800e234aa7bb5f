package archive

import (
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// OpenReal opens a folder by its absolute, real path. It fails if any part of
// that has become a link, however briefly.
func OpenReal(dir string) (*os.Root, error) {
	fd := unix.AT_FDCWD
	for _, name := range append([]string{"/"}, strings.FieldsFunc(dir, func(r rune) bool { return r == '/' })...) {
		next, err := unix.Openat(fd, name, searchOnly|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if fd != unix.AT_FDCWD {
			_ = unix.Close(fd)
		}
		if fd = next; err != nil {
			return nil, &fs.PathError{Op: "open, following no link,", Path: dir, Err: err}
		}
	}
	reached := os.NewFile(uintptr(fd), dir)
	defer reached.Close()
	want, err := reached.Stat()
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir + "/.")
	if err != nil {
		return nil, err
	}
	if opened, err := root.Stat("."); err != nil || !os.SameFile(want, opened) {
		root.Close()
		return nil, fmt.Errorf("%s: %w", dir, errReplaced)
	}
	return root, nil
}
