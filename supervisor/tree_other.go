//go:build !linux

package supervisor

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Limitations lists what this platform cannot do.
func Limitations() []string {
	return []string{"a process that leaves the CLI's process group outlives its session", "agents are not confined, and their memory is not limited", "agents do not outlive the host"}
}

func selfPath() string {
	path, _ := os.Executable()
	return path
}

func adoptOrphans() error { return nil }

func programAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func killChildren() {}

// Marked finds nothing here: it needs Linux's /proc.
func Marked(func(mark string) bool) []int { return nil }

// Sweep does nothing here: it needs Linux's /proc.
func Sweep(func(mark string) bool) {}

var errNeedsLinux = errors.New("it needs Linux")

// CanConfine returns why this system cannot confine a process.
func CanConfine() error { return errNeedsLinux }

// CanLimitMemory returns why Command.MemoryLimit does not hold here.
func CanLimitMemory() error { return errNeedsLinux }

// Do fails here.
func (Confinement) Do(func() error) error { return errNeedsLinux }

func startConfined(Confinement, []string, *os.ProcAttr) (*os.Process, error) {
	return nil, errNeedsLinux
}

func treeMemory(string) int64 { return 0 }

// CanKeep is whether a program can outlive its host here.
const CanKeep = false

const uptimeClock = unix.CLOCK_MONOTONIC

func freeSpace(*os.File, int64) {}
