package archive

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// searchOnly opens a folder that need not be readable.
const searchOnly = unix.O_PATH

func changeTime(stat *syscall.Stat_t) time.Time { return time.Unix(stat.Ctim.Unix()) }

// canSyncAll is whether syncAll exists, which syncs the file system that a file is on.
const canSyncAll = true

func syncAll(file *os.File) error { return unix.Syncfs(int(file.Fd())) }
