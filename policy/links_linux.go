package policy

import (
	"errors"

	"golang.org/x/sys/unix"
)

// surelyNoLinks asks the kernel about the whole path at once, which is several
// times quicker than asking about each folder.
func surelyNoLinks(path string) bool {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		_ = unix.Close(fd)
	}
	return err == nil || errors.Is(err, unix.ENOENT)
}
