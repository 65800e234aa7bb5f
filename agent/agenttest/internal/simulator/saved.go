package simulator

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent/agenttest/internal/script"
)

// saved is a conversation on disk. Its exported fields are its metadata.json.
type saved struct {
	ID           string `json:"sessionId"`
	CreatedAt    string `json:"createdAt"`
	LastActiveAt string `json:"lastActiveAt"`
	ProjectPath  string `json:"projectPath"`
	Model        string `json:"model"`
	MessageCount int    `json:"messageCount"`
	Usage        struct {
		Input  int `json:"promptTokens"`
		Output int `json:"completionTokens"`
		Total  int `json:"totalTokens"`
	} `json:"usage"`

	dir      string
	mu       sync.Mutex
	messages []script.Message
}

func (s *simulator) savedIDs() (ids []string) {
	entries, _ := os.ReadDir(filepath.Join(s.home, "sessions"))
	for _, entry := range entries {
		if entry.IsDir() {
			ids = append(ids, entry.Name())
		}
	}
	return ids
}

func newUUID() string {
	b := make([]byte, 16)
	_, _ = rand.Read(b)
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

func (s *simulator) newSaved() (*saved, error) {
	id := fmt.Sprint(newUUID(), "-", time.Now().UnixMilli())
	session := &saved{ID: id, CreatedAt: now(), ProjectPath: s.workspace, Model: s.model, dir: filepath.Join(s.home, "sessions", id)}
	return session, errors.Join(session.writeMetadata(), s.register(id))
}

func (s *simulator) registration(id string) string {
	return filepath.Join(s.home, "active-agents", id+".json")
}

func (s *simulator) register(id string) error {
	return writeJSON(s.registration(id), object{"pid": os.Getpid(), "sessionId": id})
}

func writeJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".tmp", text, 0o600)); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}

func (v *saved) writeMetadata() error {
	v.LastActiveAt = now()
	return writeJSON(filepath.Join(v.dir, "metadata.json"), v)
}

// load fails on a cut-off line, and takes a missing conversation for an empty one.
func (s *simulator) load(id string) (*saved, error) {
	session := &saved{dir: filepath.Join(s.home, "sessions", id)}
	text, err := os.ReadFile(filepath.Join(session.dir, "metadata.json"))
	if err := errors.Join(err, json.Unmarshal(text, session)); err != nil {
		return nil, err
	}
	text, _ = os.ReadFile(filepath.Join(session.dir, "conversation.jsonl"))
	for line := range bytes.Lines(text) {
		var message script.Message
		if err := json.Unmarshal(line, &message); err != nil {
			return nil, err
		}
		session.messages = append(session.messages, message)
	}
	session.MessageCount = len(session.messages)
	return session, nil
}

func (v *saved) append(message script.Message) {
	v.mu.Lock()
	defer v.mu.Unlock()
	line, _ := json.Marshal(message)
	if file, err := os.OpenFile(filepath.Join(v.dir, "conversation.jsonl"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_, _ = file.Write(append(line, '\n'))
		_ = file.Close()
	}
	v.messages = append(v.messages, message)
	v.MessageCount++
	_ = v.writeMetadata()
}

// spend counts a turn's model calls, which the CLI does only as the turn ends.
func (v *saved) spend(calls int) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.Usage.Input += calls * script.InputTokens
	v.Usage.Output += calls * script.OutputTokens
	v.Usage.Total = v.Usage.Input + v.Usage.Output
	_ = v.writeMetadata()
}

func (v *saved) snapshot() []script.Message {
	v.mu.Lock()
	defer v.mu.Unlock()
	return slices.Clone(v.messages)
}

func (v *saved) forget() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.messages = nil
}
