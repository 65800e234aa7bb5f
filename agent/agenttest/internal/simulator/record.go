package simulator

import (
	"crypto/rand"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Deed is a kind of thing that a simulator puts on its record.
type Deed string

// The deeds. Each is recorded just before it is done.
const (
	Started  Deed = "started"
	Sent     Deed = "sent"     // a notification, which carries Process and Serial too
	Attached Deed = "attached" // it begins to write the conversation Saved
	Prompted Deed = "prompted" // it saves Text as a prompt in the conversation Saved
	Ran      Deed = "ran"      // the tool call ToolID, whose command is Text
)

// Entry is one line of the record.
type Entry struct {
	Deed Deed `json:"deed"`
	// Process tells one start from all others, which a pid does not.
	Process   string `json:"process"`
	PID       int    `json:"pid,omitzero"`
	Workspace string `json:"workspace,omitzero"`
	// Serial counts the process's notifications from 1.
	Serial int    `json:"serial,omitzero"`
	Saved  string `json:"saved,omitzero"`
	ToolID string `json:"tool_id,omitzero"`
	Text   string `json:"text,omitzero"`
	// Repeated means that the conversation held this prompt already.
	Repeated bool `json:"repeated,omitzero"`
	// Contested means that another live simulator was attached to it.
	Contested bool `json:"contested,omitzero"`
}

// record is a file that many simulators append to. A nil one records nothing.
type record struct {
	file    *os.File
	process string

	sending sync.Mutex
	serial  int
	// held is locked while the simulator is attached to its conversation.
	held *os.File
}

func openRecord(path string) (*record, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	return &record{file: file, process: rand.Text()[:12]}, err
}

func (r *record) add(entry Entry) {
	if r == nil {
		return
	}
	entry.Process = r.process
	line, _ := json.Marshal(entry)
	// SIGKILL can cut a write at a page's end, so each entry begins a line of its own.
	if _, err := r.file.Write(append(append([]byte{'\n'}, line...), '\n')); err != nil {
		panic(err) // a record with holes would blame the host
	}
}

// number stamps a notification, and holds back the next until it is sent.
func (r *record) number(params object) (sent func()) {
	r.sending.Lock()
	r.serial++
	params["process"], params["serial"] = r.process, r.serial
	r.add(Entry{Deed: Sent, Serial: r.serial})
	return r.sending.Unlock
}

// attach asks the kernel who else has the conversation, in whichever folder. A lock
// ends with its process, so this needs no clock and no word from the host.
func (r *record) attach(saved string) {
	if r == nil {
		return
	}
	r.held.Close()
	dir := r.file.Name() + ".attached"
	_ = os.Mkdir(dir, 0o700)
	var err error
	if r.held, err = os.OpenFile(filepath.Join(dir, saved), os.O_RDWR|os.O_CREATE, 0o600); err != nil {
		panic(err)
	}
	r.add(Entry{Deed: Attached, Saved: saved, Contested: syscall.Flock(int(r.held.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) != nil})
}
