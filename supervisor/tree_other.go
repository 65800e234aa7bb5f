//go:build !linux

package supervisor

import (
	"os"
	"syscall"
)

// Limitations lists what this platform cannot do.
func Limitations() []string {
	return []string{"a process that leaves the CLI's process group outlives its session"}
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
