package api

import "time"

// Exec is a shell command of the caller's own, for a session's workspace. In the
// request, the archives of its Folders follow it at once, in their order.
type Exec struct {
	// Line is given to /bin/sh.
	Line string `json:"line"`
	// Env has names that start with TASK_, TRIAL_, SETUP_ or VERIFY_.
	Env     map[string]string `json:"env,omitzero"`
	Timeout time.Duration     `json:"timeout"`
	Folders []Folder          `json:"folders,omitzero"`
}

// Folder holds files that a command can read while it runs, and no agent can.
type Folder struct {
	// Bytes is the size of its gzipped tar file.
	Bytes int64 `json:"bytes"`
	// Variables are each set to the full path of a name in it, or with "." to its own.
	Variables map[string]string `json:"variables,omitzero"`
}

// Exit is how an Exec ended. It is the data of the answer's StreamEnd.
type Exit struct {
	// Code is -1 after a signal, and Status says so in words.
	Code   int    `json:"code"`
	Status string `json:"status"`
	// Output is the last 256 KiB of its stdout and stderr, with known secrets masked.
	Output   string `json:"output"`
	TimedOut bool   `json:"timed_out,omitzero"`
}
