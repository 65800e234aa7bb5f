package supervisor

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// treeMemory returns the memory of a process's descendants that no file backs.
func treeMemory(pid string) (total int64) {
	lists, _ := filepath.Glob("/proc/" + pid + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for child := range strings.FieldsSeq(string(children)) {
			status, _ := os.ReadFile("/proc/" + child + "/status")
			for _, field := range []string{"\nRssAnon:", "\nRssShmem:", "\nVmSwap:"} {
				_, rest, _ := bytes.Cut(status, []byte(field))
				digits, _, _ := bytes.Cut(rest, []byte("kB"))
				kilobytes, _ := strconv.ParseInt(string(bytes.TrimSpace(digits)), 10, 64)
				total += kilobytes << 10
			}
			total += treeMemory(child)
		}
	}
	return total
}

// CanLimitMemory returns why Command.MemoryLimit would not hold, if it would not.
func CanLimitMemory() error {
	_, err := os.Stat("/proc/thread-self/children")
	return err
}
