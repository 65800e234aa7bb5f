package store

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

func errNoSession(id string) error {
	return agent.Errorf(agent.ErrNotFound, "there is no session %.100q", id)
}

func countMark(state agent.State) []byte { return named("count", string(state)) }

func (t *tenantTx) putSession(id string, state agent.State, value []byte) error {
	if t.in(statesBucket).Get(named(string(state), id)) == nil {
		if err := errors.Join(t.dropState(id), t.in(statesBucket).Put(named(string(state), id), present), t.add(countMark(state), 1)); err != nil {
			return err
		}
	}
	return t.in(sessionsBucket).Put([]byte(id), value)
}

// present is the value of a key that only has to exist.
var present = []byte{1}

func (t *tenantTx) dropState(id string) error {
	states := t.in(statesBucket)
	for _, state := range agent.States() {
		if key := named(string(state), id); states.Get(key) != nil {
			return errors.Join(states.Delete(key), t.add(countMark(state), -1))
		}
	}
	return nil
}

func (t *tenantTx) add(mark []byte, delta int64) error {
	marks := t.in(marksBucket)
	return marks.Put(mark, number(toNumber(marks.Get(mark))+uint64(delta)))
}

// Session returns a session as last committed.
func (t *Tenant) Session(id string) (agent.SessionInfo, error) {
	return get[agent.SessionInfo](t, sessionsBucket, []byte(id), fmt.Sprintf("session %q", id))
}

// Record is all that is needed to take a session up again.
type Record struct {
	Info    agent.SessionInfo
	Private []byte
	// Seq is its newest event's, and Offset how much output that accounts for.
	Seq    uint64
	Offset int64
}

func decodeRecord(value []byte) (record Record, err error) {
	_, private, _ := bytes.Cut(value, []byte{'\n'})
	record.Private = bytes.Clone(private)
	err = decode(value, &record.Info)
	return record, err
}

// Load returns a session's record.
func (t *Tenant) Load(id string) (record Record, err error) {
	err = t.viewSession(id, func(b *bolt.Bucket, index sessionIndex) error {
		value := b.Bucket(sessionsBucket).Get([]byte(id))
		if value == nil {
			return nil
		}
		if record, err = decodeRecord(value); err != nil {
			return err
		}
		if newest := index.newest(); newest.batch != 0 {
			batch, err := index.batch(newest)
			if err != nil {
				return err
			}
			record.Seq, record.Offset = newest.last, batch.offset
		}
		return nil
	})
	if err == nil && record.Info.ID == "" {
		err = errNoSession(id)
	}
	return record, err
}

// Sessions lists sessions, oldest first.
func (t *Tenant) Sessions(filter agent.SessionFilter) (agent.Page[agent.SessionInfo], error) {
	list := listing[agent.SessionInfo]{records: sessionsBucket, reverse: filter.Newest}
	if search := strings.ToLower(filter.Search); search != "" {
		// Decoding is slow, so first look at the bytes, where JSON spells the text as it is.
		literal, quick := []byte(search), !strings.ContainsFunc(search, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' })
		list.mayKeep = func(id, value []byte) bool {
			_, name, _ := bytes.Cut(value, []byte(`"spec":{"name":"`))
			name, _, _ = bytes.Cut(name, []byte(`","`))
			return !quick || bytes.Contains(id, literal) || bytes.Contains(bytes.ToLower(name), literal) || bytes.HasSuffix(name, []byte(`\`))
		}
		list.keep = func(info agent.SessionInfo) bool {
			return strings.Contains(info.ID, search) || strings.Contains(strings.ToLower(info.Spec.Name), search)
		}
	}
	if filter.State != "" {
		list.index, list.prefix = statesBucket, prefix(string(filter.State))
	}
	return list.page(t, filter.Paging)
}

// Awake returns the sessions that were not dormant at their last commit.
func (t *Tenant) Awake() (ids []string, err error) {
	err = t.view(func(b *bolt.Bucket) error {
		c := b.Bucket(statesBucket).Cursor()
		for _, state := range agent.States() {
			owner := prefix(string(state))
			for key, _ := c.Seek(owner); !state.Dormant() && bytes.HasPrefix(key, owner); key, _ = c.Next() {
				ids = append(ids, string(key[len(owner):]))
			}
		}
		return nil
	})
	return ids, err
}

// Counts returns the number of sessions in each state.
func (t *Tenant) Counts() (map[agent.State]int, error) {
	counts := map[agent.State]int{}
	return counts, t.view(func(b *bolt.Bucket) error {
		for _, state := range agent.States() {
			counts[state] = int(toNumber(b.Bucket(marksBucket).Get(countMark(state))))
		}
		return nil
	})
}

// Turn returns a turn as last committed.
func (t *Tenant) Turn(session string, id agent.TurnID) (agent.TurnInfo, error) {
	return get[agent.TurnInfo](t, turnsBucket, numbered(session, uint64(id)), fmt.Sprintf("turn %d in session %q", id, session))
}

// Turns lists a session's turns, oldest first.
func (t *Tenant) Turns(session string, paging agent.Paging) (agent.Page[agent.TurnInfo], error) {
	return listing[agent.TurnInfo]{records: turnsBucket, prefix: prefix(session)}.page(t, paging)
}

// Prompt returns the prompt of a turn that has not ended.
func (t *Tenant) Prompt(session string, id agent.TurnID) (agent.Prompt, error) {
	return get[agent.Prompt](t, promptsBucket, numbered(session, uint64(id)), "such prompt")
}

// KeyUse is what an idempotency key was first used for.
type KeyUse struct {
	Session string       `json:"session,omitzero"`
	Turn    agent.TurnID `json:"turn,omitzero"`
	Digest  string       `json:"digest"`
}

// Key returns the use of an idempotency key in a session, or with no ID, for
// making one.
func (t *Tenant) Key(session, key string) (KeyUse, error) {
	return get[KeyUse](t, keysBucket, named(session, key), "such key")
}

// DeleteSession removes all of a session but its audit records, touching no
// other session's data.
func (t *Tenant) DeleteSession(id string) error {
	return t.update(id, func(t *tenantTx) error { return t.deleteSession(id) })
}

func (t *tenantTx) deleteSession(id string) error {
	t.touched[id] = nil // so that its followers look in the file
	owner := prefix(id)
	var info agent.SessionInfo
	_ = decode(t.in(sessionsBucket).Get([]byte(id)), &info) // a damaged session can be deleted too
	return errors.Join(
		t.in(keysBucket).Delete(named("", info.Spec.Key)),
		t.flushIndex(),
		deletePrefix(t.in(indexBucket), owner, func(_, batch []byte) error { return t.dropBatch(batch) }),
		deletePrefix(t.in(inboxBucket), owner, func(approval, _ []byte) error {
			return errors.Join(t.in(approvalsBucket).Delete(approval), t.in(pendingBucket).Delete(approval))
		}),
		deletePrefix(t.in(grantsBucket), []byte(grantPrefix(agent.ScopeSession, id)), nil),
		deletePrefix(t.in(turnsBucket), owner, nil),
		deletePrefix(t.in(promptsBucket), owner, nil),
		deletePrefix(t.in(keysBucket), owner, nil),
		deletePrefix(t.in(stagedBucket), owner, nil),
		deletePrefix(t.in(runsBucket), owner, nil),
		deletePrefix(t.in(iterationsBucket), owner, nil),
		t.dropSaved(id),
		t.dropState(id),
		deletePrefix(t.in(marksBucket), unsentPrefix(id), nil),
		t.in(marksBucket).Delete(named(arrivingMark, id)),
		t.in(sessionsBucket).Delete([]byte(id)),
	)
}
