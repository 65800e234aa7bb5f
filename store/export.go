package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// line is one line of a session's exported records. Those after the first are
// applied in order, as a Change is. docs/portable.md describes them.
type line struct {
	// Format, Session and State are in the first.
	Format  int                `json:"format,omitzero"`
	Session *agent.SessionInfo `json:"session,omitzero"`
	State   json.RawMessage    `json:"state,omitzero"`

	Event *agent.Event `json:"event,omitzero"`

	Prompts    []QueuedPrompt       `json:"prompts,omitzero"`
	Turns      []agent.TurnInfo     `json:"turns,omitzero"`
	Approvals  []agent.Approval     `json:"approvals,omitzero"`
	Grants     []agent.Grant        `json:"grants,omitzero"`
	Revoked    string               `json:"revoked,omitzero"`
	Audit      []agent.AuditRecord  `json:"audit,omitzero"`
	Runs       []agent.RunInfo      `json:"runs,omitzero"`
	Iterations []agent.Iteration    `json:"iterations,omitzero"`
	Created    string               `json:"created,omitzero"`
	Saved      string               `json:"saved,omitzero"`
	Unstage    bool                 `json:"unstage,omitzero"`
	Staged     []agent.StagedChange `json:"staged,omitzero"`
}

// Mark is how far an export reaches: in the journal, and in the unsent changes.
type Mark struct {
	Seq    uint64 `json:"seq"`
	Change uint64 `json:"change,omitzero"`
}

// Export is a request for a session's records.
type Export struct {
	// Since leaves out what an earlier export had. If retention has dropped events
	// after it, the error is ErrCursorExpired.
	Since *Mark
	// Edit may change the record before it is written.
	Edit func(*Record) error
	// Write gets whole lines: one at a time, unless Since is set. It must be quick.
	Write func(lines []byte) error
}

// Exported is what an export held.
type Exported struct {
	Mark Mark
	// Grants are the unsent ones that hold beyond the session.
	Grants []agent.Grant
}

func (e Export) line(l line) error {
	text, err := codec.Marshal(l)
	if err != nil {
		return err
	}
	return e.Write(append(text, '\n'))
}

// Export writes a session's records as of one moment.
func (t *Tenant) Export(session string, e Export) (out Exported, err error) {
	found, after := false, uint64(0)
	err = t.viewSession(session, func(b *bolt.Bucket, index sessionIndex) error {
		value := b.Bucket(sessionsBucket).Get([]byte(session))
		if found = value != nil; !found {
			return nil
		}
		record, err := decodeRecord(value)
		if err == nil {
			err = e.Edit(&record)
		}
		if err == nil {
			err = e.line(line{Format: Format, Session: &record.Info, State: record.Private})
		}
		if out.Mark.Seq = index.newest().last; err != nil {
			return err
		}
		if e.Since != nil {
			after, out.Mark.Change = e.Since.Seq, e.Since.Change
		} else if after, err = index.start(); err == nil {
			err = e.whole(b, record.Info)
		}
		return cmp.Or(err, e.unsent(b, session, &out))
	})
	if err == nil && !found {
		err = errNoSession(session)
	}
	for events := []agent.Event(nil); err == nil && after < out.Mark.Seq; {
		if events, err = t.Read(events[:0], session, after); err == nil && len(events) == 0 {
			err = errNoSession(session)
		}
		for i := 0; err == nil && i < len(events) && after < out.Mark.Seq; i++ {
			after, err = events[i].Seq, e.line(line{Event: &events[i]})
		}
	}
	return out, err
}

// start returns the sequence number before the oldest retained event.
func (s sessionIndex) start() (uint64, error) {
	for entry := range s.from(0) {
		batch, err := s.batch(entry)
		return batch.first - 1, err
	}
	return 0, nil
}

func (e Export) unsent(b *bolt.Bucket, session string, out *Exported) error {
	return scan(b.Bucket(marksBucket), unsentPrefix(session), func(key, value []byte) error {
		if toNumber(key) <= out.Mark.Change {
			return nil
		}
		out.Mark.Change = toNumber(key)
		for text := range bytes.Lines(value) {
			var l line
			if bytes.Contains(text, []byte(`"grants":`)) && codec.Unmarshal(text, &l) == nil {
				out.Grants = append(out.Grants, slices.DeleteFunc(l.Grants, func(g agent.Grant) bool { return g.Scope == agent.ScopeSession })...)
			}
		}
		if e.Since == nil {
			return nil
		}
		return e.Write(value)
	})
}

// whole writes all but the record and the journal.
func (e Export) whole(b *bolt.Bucket, info agent.SessionInfo) error {
	owner, keys := prefix(info.ID), b.Bucket(keysBucket)
	// A list of one stored record needs no decoding.
	as := func(field string) func(_, value []byte) error {
		return func(_, value []byte) error {
			public, _, _ := bytes.Cut(value, []byte{'\n'})
			return e.Write(slices.Concat([]byte(`{"`+field+`":[`), public, []byte("]}\n")))
		}
	}
	through := func(records []byte, field string) func(key, _ []byte) error {
		return func(key, _ []byte) error { return as(field)(nil, b.Bucket(records).Get(key)) }
	}
	var created KeyUse
	if value := keys.Get(named("", info.Spec.Key)); value != nil {
		_ = decode(value, &created) // without it, the key is merely free
	}
	return cmp.Or(
		e.line(line{Created: created.Digest}),
		// A key outlives its prompt. The turn that follows removes this stand-in.
		scan(keys, owner, func(key, value []byte) error {
			var use KeyUse
			err := decode(value, &use)
			return cmp.Or(err, e.line(line{Prompts: []QueuedPrompt{{use.Turn, agent.Prompt{Key: string(key)}, use.Digest}}}))
		}),
		scan(b.Bucket(promptsBucket), owner, func(key, value []byte) error {
			var use KeyUse
			queued := QueuedPrompt{Turn: agent.TurnID(toNumber(key))}
			err := decode(value, &queued.Prompt)
			if used := keys.Get(named(info.ID, queued.Prompt.Key)); used != nil && decode(used, &use) == nil {
				queued.Digest = use.Digest
			}
			return cmp.Or(err, e.line(line{Prompts: []QueuedPrompt{queued}}))
		}),
		scan(b.Bucket(turnsBucket), owner, as("turns")),
		scan(b.Bucket(inboxBucket), owner, through(approvalsBucket, "approvals")),
		scan(b.Bucket(grantsBucket), []byte(grantPrefix(agent.ScopeSession, info.ID)), as("grants")),
		scan(b.Bucket(auditByBucket), bySession(info.ID), through(auditBucket, "audit")),
		scan(b.Bucket(runsBucket), owner, as("runs")),
		scan(b.Bucket(iterationsBucket), owner, as("iterations")),
		scan(b.Bucket(stagedBucket), owner, as("staged")),
		scan(b.Bucket(savedBucket), owner, func(id, _ []byte) error {
			if !bytes.Equal(b.Bucket(savedBucket).Get(id), codec.MustMarshal(info.ID)) {
				return nil // it has gone to another session
			}
			return e.line(line{Saved: string(id)})
		}),
	)
}
