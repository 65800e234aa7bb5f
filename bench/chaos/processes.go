package main

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// belongs reports whether a live process is the run's own. Its keepers, CLIs
// and tools all work in folders under its root.
func belongs(root string, pid int) bool {
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid))
	return strings.HasPrefix(dir, root+"/")
}

func commandLine(pid int) string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	return strings.ReplaceAll(string(line), "\x00", " ")
}

// alive reports whether a pid is still this CLI's. Pids come round every minute or
// so, and by then may be another session's keeper, or one of its threads.
func (l *life) alive() bool { return strings.Contains(commandLine(l.pid), l.workspace) }

// kill sends SIGKILL to one of the run's processes, and reports whether it was alive.
func kill(root string, pid int) bool {
	// The handle pins the process, so the pid cannot change hands after the look.
	process, err := os.FindProcess(pid)
	if err != nil {
		return false
	}
	defer process.Release() //nolint:errcheck // it cannot fail on Linux
	return belongs(root, pid) && process.Kill() == nil
}

func parentOf(pid int) (parent int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := bytes.Cut(status, []byte("\nPPid:"))
	_, _ = fmt.Sscan(string(rest), &parent) // zero is nobody's
	return parent
}

// killRest ends the run's processes that are still there, and describes them.
func killRest(root string) (left []string) {
	entries, _ := os.ReadDir("/proc")
	var pids []int
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil && pid != os.Getpid() && belongs(root, pid) {
			pids, left = append(pids, pid), append(left, fmt.Sprintf("%d %.80s", pid, commandLine(pid)))
		}
	}
	for _, pid := range pids {
		kill(root, pid)
	}
	return left
}
