package store

import (
	"errors"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/redact"
)

// Change is what one step of a session adds to the store, all or nothing.
type Change struct {
	Session string
	// Info and Private replace the session's record, if Info is set.
	Info    *agent.SessionInfo
	Private []byte
	// Events have consecutive sequence numbers, and end at Offset in the output
	// of the session's process.
	Events []agent.Event
	Offset int64

	Turns      []agent.TurnInfo
	Prompts    []QueuedPrompt
	Approvals  []agent.Approval
	Grants     []agent.Grant
	Audit      []agent.AuditRecord
	Runs       []agent.RunInfo
	Iterations []agent.Iteration
	// Created is the digest of a new session's spec, if that has a key.
	Created string
	// Saved is a saved conversation that is now in the session's home.
	Saved string
	// Staged edits are added to the session's, after dropping those if Unstage.
	Staged  []agent.StagedChange
	Unstage bool

	// Secrets are masked in all but the record, prompts and staged edits, which
	// the session needs as they are.
	Secrets *redact.Redactor
}

// QueuedPrompt is a prompt that has been accepted.
type QueuedPrompt struct {
	Turn   agent.TurnID `json:"turn"`
	Prompt agent.Prompt `json:"prompt"`
	// Digest is kept under the prompt's idempotency key.
	Digest string `json:"digest,omitzero"`
}

// Empty reports whether there is nothing to commit.
func (c *Change) Empty() bool { return len(c.Events) == 0 && c.onlyEvents() }

func (c *Change) onlyEvents() bool {
	return c.Info == nil && !c.Unstage && len(c.Staged)+len(c.Turns)+len(c.Prompts)+len(c.Approvals)+len(c.Grants)+len(c.Audit) == 0
}

// steps are the parts of a write, encoded ahead so that the one writer only
// has to place them.
type steps []func(*tenantTx) error

func (s *steps) put(bucket, key, value []byte) {
	*s = append(*s, func(t *tenantTx) error { return t.in(bucket).Put(key, value) })
}

func (s *steps) remove(bucket, key []byte) {
	*s = append(*s, func(t *tenantTx) error { return t.in(bucket).Delete(key) })
}

func (s steps) apply(t *tenantTx) error {
	var err error
	for _, step := range s {
		err = errors.Join(err, step(t))
	}
	return err
}

// Submit queues a change, and calls done from the store's goroutine once it is
// on disk, or the store has closed. Changes commit in the order of submission.
// One that is not urgent and holds only events may wait a few milliseconds for
// company. The caller bounds how much it has in flight.
func (t *Tenant) Submit(c Change, urgent bool, done func(error)) {
	s, size := t.stepsFor(c)
	t.store.writer.submit(write{tenant: t, session: c.Session, size: size, urgent: urgent || !c.onlyEvents(), apply: s.apply, done: done})
}

// stepsFor also returns the size of the change's events.
func (t *Tenant) stepsFor(c Change) (s steps, size int) {
	if c.Info != nil {
		state, value := c.Info.State, append(append(codec.MustMarshal(c.Info), '\n'), c.Private...)
		s = append(s, func(t *tenantTx) error { return t.putSession(c.Session, state, value) })
	}
	if len(c.Events) > 0 {
		head := batch{session: c.Session, epoch: t.epoch(c.Session), offset: c.Offset, committed: time.Now()}
		session, last, value := c.Session, c.Events[len(c.Events)-1].Seq, encodeBatch(head, c.Events, c.Secrets)
		s = append(s, func(t *tenantTx) error { return t.appendBatch(session, last, value) })
		size = len(value)
	}
	s.putRecords(&c)
	for _, turn := range c.Turns {
		if turn.Status.Done() {
			s = append(s, func(t *tenantTx) error { return t.addUsage(turn) })
		}
	}
	if t.store.keepsUnsent && !c.onlyEvents() {
		s.keepUnsent(&c)
	}
	return s, size
}

// putRecords adds all of a change but the session's record and its events.
func (s *steps) putRecords(c *Change) {
	public := func(record any) []byte { return c.Secrets.JSON(codec.MustMarshal(record)) }
	for _, queued := range c.Prompts {
		s.put(promptsBucket, numbered(c.Session, uint64(queued.Turn)), codec.MustMarshal(queued.Prompt))
		if key := queued.Prompt.Key; key != "" {
			s.put(keysBucket, named(c.Session, key), codec.MustMarshal(KeyUse{Turn: queued.Turn, Digest: queued.Digest}))
		}
	}
	for _, turn := range c.Turns {
		s.put(turnsBucket, numbered(c.Session, uint64(turn.ID)), public(turn))
		if turn.Status.Done() {
			s.remove(promptsBucket, numbered(c.Session, uint64(turn.ID)))
		}
	}
	for _, approval := range c.Approvals {
		s.putApproval(approval, public(approval))
	}
	for _, run := range c.Runs {
		s.put(runsBucket, named(c.Session, run.ID), public(run))
	}
	for _, iteration := range c.Iterations {
		s.put(iterationsBucket, numbered(string(named(c.Session, iteration.Run)), uint64(iteration.Number)), public(iteration))
	}
	if c.Created != "" {
		s.put(keysBucket, named("", c.Info.Spec.Key), codec.MustMarshal(KeyUse{Session: c.Session, Digest: c.Created}))
	}
	if c.Saved != "" {
		s.put(savedBucket, []byte(c.Saved), codec.MustMarshal(c.Session))
		s.put(savedBucket, named(c.Session, c.Saved), present)
	}
	s.stage(c.Session, c.Unstage, c.Staged)
	for _, grant := range c.Grants {
		s.put(grantsBucket, []byte(grant.ID), public(grant))
	}
	for _, record := range c.Audit {
		s.putAudit(record, public(record))
	}
}
