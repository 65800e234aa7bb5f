//go:build !linux

package archive

import (
	"errors"
	"os"
	"syscall"
	"time"
)

const (
	searchOnly = os.O_RDONLY
	canSyncAll = false
)

func changeTime(stat *syscall.Stat_t) time.Time { return time.Unix(stat.Ctimespec.Unix()) }

func syncAll(*os.File) error { return errors.ErrUnsupported }
