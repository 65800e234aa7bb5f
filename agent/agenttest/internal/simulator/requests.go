package simulator

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// request is a question to the host.
type request struct {
	acknowledged chan struct{}
	answer       chan params
}

// ask sends a question and waits. It gives up, which denies, as the CLI does.
func (t *turn) ask(method, kind, idName string, question object) (params, bool) {
	id, r := t.newID(kind), &request{acknowledged: make(chan struct{}, 1), answer: make(chan params, 1)}
	t.mu.Lock()
	t.requests[id] = r
	t.mu.Unlock()
	question[idName] = id
	t.notify(method, question)
	unacknowledged, undecided := 30*time.Second, time.Hour
	if t.quirks["short-patience"] {
		unacknowledged, undecided = time.Second, time.Second
	}
	for expired := time.After(unacknowledged); ; {
		select {
		case answer := <-r.answer:
			return answer, true
		case <-r.acknowledged:
			expired = time.After(undecided)
			continue
		case <-expired:
		case <-t.ctx.Done():
		}
		if t.take(id) == nil { // the answer came first after all
			return <-r.answer, t.ctx.Err() == nil
		}
		return params{}, false
	}
}

func (s *simulator) take(id string) *request {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer delete(s.requests, id)
	return s.requests[id]
}

func (s *simulator) acknowledge(p params) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.requests[p.RequestID]
	if r != nil && len(r.acknowledged) == 0 {
		r.acknowledged <- struct{}{}
	}
	return succeeded(r != nil)
}

func (s *simulator) respond(p params) any {
	r := s.take(cmp.Or(p.RequestID, p.StepID))
	if r != nil {
		r.answer <- p
	}
	return succeeded(r != nil)
}

// batch holds a turn's edits in memory until the host decides on it.
type batch struct {
	id      string
	staging bool
	changes []change
}

type change struct {
	ID       string `json:"id"`
	FilePath string `json:"filePath"`
	Type     string `json:"changeType"`
	Original string `json:"originalContent"`
	Proposed string `json:"proposedContent"`
}

func (s *simulator) applyChange(c change) error {
	path := s.resolve(c.FilePath)
	if c.Type == "delete" {
		return os.RemoveAll(path)
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o755)
	return os.WriteFile(path, []byte(c.Proposed), 0o644)
}

func (s *simulator) edit(c change) error {
	s.mu.Lock()
	b := s.batch
	staging := b.staging
	if staging {
		c.ID = s.newID("change")
		b.changes = append(b.changes, c)
	}
	s.mu.Unlock()
	if !staging {
		return s.applyChange(c)
	}
	s.notify("changesBatchUpdate", object{"batchId": b.id, "change": c})
	return nil
}

func (s *simulator) decideChanges(p params) any {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.batch == nil || s.batch.id != p.BatchID {
		return succeeded(false)
	}
	applied := 0
	for _, c := range s.batch.changes {
		// An empty selection selects everything.
		if p.Action != "reject_all" && (len(p.SelectedChangeIDs) == 0 || slices.Contains(p.SelectedChangeIDs, c.ID)) && s.applyChange(c) == nil {
			applied++
		}
	}
	skipped := len(s.batch.changes) - applied
	s.batch.staging, s.batch.changes = false, nil
	return object{"success": true, "appliedCount": applied, "skippedCount": skipped}
}
