package supervisor

import (
	"bytes"
	"iter"
	"os"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Limitations lists what this platform cannot do.
func Limitations() []string {
	if err := CanConfine(); err != nil {
		return []string{"agents are not confined: " + err.Error()}
	}
	return nil
}

// selfPath still names this program after an upgrade has replaced its file.
func selfPath() string { return "/proc/self/exe" }

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func programAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

func processes() iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, err := strconv.Atoi(entry.Name()); err == nil && !yield(pid, "/proc/"+entry.Name()) {
				return
			}
		}
	}
}

// killChildren is safe from reuse of pids, since only the caller reaps them.
func killChildren() {
	self := strconv.Itoa(os.Getpid())
	for pid, dir := range processes() {
		stat, _ := os.ReadFile(dir + "/stat")
		// The name, in parentheses, may hold anything; state and parent follow it.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
}

func markOf(dir string) string {
	environ, _ := os.ReadFile(dir + "/environ")
	for entry := range bytes.SplitSeq(environ, []byte{0}) {
		if mark, ok := bytes.CutPrefix(entry, []byte(markVariable+"=")); ok {
			return string(mark)
		}
	}
	return ""
}

// Marked returns the live processes whose Command.Mark matches.
func Marked(match func(mark string) bool) []int {
	var pids []int
	for pid, dir := range processes() {
		if mark := markOf(dir); mark != "" && match(mark) {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Sweep kills the processes whose Command.Mark matches, and waits for them to
// go. It is the second line of defence, for trees whose keeper was killed.
func Sweep(match func(mark string) bool) {
	for deadline := time.Now().Add(keeperPatience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		pids := Marked(match)
		if len(pids) == 0 {
			return
		}
		for _, pid := range pids {
			// The handle pins the process, so look again while holding it.
			process, err := os.FindProcess(pid)
			if err != nil {
				continue
			}
			if mark := markOf("/proc/" + strconv.Itoa(pid)); mark != "" && match(mark) {
				_ = process.Kill()
			}
			_ = process.Release()
		}
	}
}

// CanKeep is whether a program can outlive its host here.
const CanKeep = true

const uptimeClock = unix.CLOCK_BOOTTIME

// freeSpace drops a file's start, and leaves its offsets as they are.
func freeSpace(file *os.File, length int64) {
	_ = unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, length)
}
