package agenttest

import (
	"bytes"
	"encoding/json"
	"os"
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest/internal/simulator"
)

// Entry is one line of a simulator's record.
type Entry = simulator.Entry

// Deed is a kind of Entry.
type Deed = simulator.Deed

// The deeds that an Entry reports, each just before it is done.
const (
	Started  = simulator.Started  // with PID and Workspace
	Sent     = simulator.Sent     // a notification, whose event has "process" and "serial" in its Data
	Attached = simulator.Attached // with Saved and Contested
	Prompted = simulator.Prompted // with Text, Saved and Repeated
	Ran      = simulator.Ran      // with ToolID, and the command as Text
)

// Recording returns a simulator that appends what it sends and does to a file,
// as lines of JSON, so that a test need not take the host's word for it. A line
// that is blank, or was cut short by a kill, stands for nothing. Confined agents
// need the file's folder in Confinement.Write.
func Recording(cli agent.CLI, path string) agent.CLI {
	cli.Args = append(slices.Clone(cli.Args), "--record="+path)
	return cli
}

// ReadRecord returns the entries of a record.
func ReadRecord(path string) (entries []Entry, err error) {
	text, err := os.ReadFile(path)
	for line := range bytes.Lines(text) {
		var entry Entry
		if json.Unmarshal(line, &entry) == nil {
			entries = append(entries, entry)
		}
	}
	return entries, err
}
