package main

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"

	"github.com/drover-runtime/drover/agent/agenttest"
)

// life is one simulator process, by its own record and the driver's.
type life struct {
	id        string
	pid       int
	workspace string
	sent      int
	// deeds are its prompts and tool calls.
	deeds []agenttest.Entry
	// overlapped means that it acted after a later process of its session had.
	overlapped bool
	// struck and keeperStruck mean that the driver sent SIGKILL to it, or to its keeper.
	struck, keeperStruck bool
}

// witness reads the simulators' record as it grows.
type witness struct {
	file *os.File

	mu      sync.Mutex
	lines   *bufio.Reader
	partial []byte
	byID    map[string]*life
	lives   map[string][]*life // by workspace, oldest first
}

func openWitness(path string) (*witness, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE, 0o600)
	return &witness{file: file, lines: bufio.NewReader(file), byID: map[string]*life{}, lives: map[string][]*life{}}, err
}

// with shows the processes that a workspace has had so far.
func (w *witness) with(workspace string, use func([]*life)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for {
		line, err := w.lines.ReadBytes('\n')
		if w.partial = append(w.partial, line...); err != nil {
			break
		}
		var entry agenttest.Entry
		if len(w.partial) > 1 && json.Unmarshal(w.partial, &entry) == nil {
			w.take(entry)
		}
		w.partial = w.partial[:0]
	}
	use(w.lives[workspace])
}

func (w *witness) take(entry agenttest.Entry) {
	switch l := w.byID[entry.Process]; entry.Deed {
	case agenttest.Started:
		l = &life{id: entry.Process, pid: entry.PID, workspace: entry.Workspace}
		w.byID[l.id], w.lives[l.workspace] = l, append(w.lives[l.workspace], l)
	case agenttest.Sent:
		l.sent = entry.Serial
		for i, all := len(w.lives[l.workspace])-1, w.lives[l.workspace]; all[i] != l; i-- {
			l.overlapped = l.overlapped || all[i].sent > 0
		}
	default:
		l.deeds = append(l.deeds, entry)
	}
}
