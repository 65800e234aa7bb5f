package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

// A step of retention looks at so much, and shares one commit with the sessions.
const (
	stepRecords = 512
	stepBytes   = 4 << 20
)

// Retention says what Trim drops. A zero field drops nothing.
type Retention struct {
	EventAge   time.Duration
	EventBytes int64
	AuditAge   time.Duration
}

// Trimmed counts what Trim has dropped.
type Trimmed struct{ Events, AuditRecords, Approvals int }

// Trim drops what is past its retention, oldest first, in small commits. Damage
// in one tenant's data does not stop it for the others.
func (s *Store) Trim(ctx context.Context, keep Retention, now time.Time) (total Trimmed, failures error) {
	tenants := s.Tenants()
	sizes := make([]int64, len(tenants))
	for i, t := range tenants {
		// A tenant that cannot be read fails again below.
		_ = t.view(func(b *bolt.Bucket) error { sizes[i] = int64(logBytes(b)); return nil })
	}
	share := fairShare(sizes, cmp.Or(keep.EventBytes, math.MaxInt64))
	for i, t := range tenants {
		events := eventTrim{excess: sizes[i] - share, needed: map[string]uint64{}, dropped: &total.Events}
		if keep.EventAge > 0 {
			events.before = now.Add(-keep.EventAge)
		}
		err := events.run(ctx, t)
		if keep.AuditAge > 0 {
			audit := auditTrim{now.Add(-keep.AuditAge), &total}
			err = errors.Join(err, t.sweep(ctx, auditBucket, audit.chooseRecord), t.sweep(ctx, approvalsBucket, audit.chooseApproval))
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("tenant %s: %w", t.Name, err))
		}
	}
	return total, failures
}

// fairShare returns the size that the largest must be cut to for all to fit in the
// limit. What a small one does not use is shared among the others.
func fairShare(sizes []int64, limit int64) int64 {
	for i, size := range slices.Sorted(slices.Values(sizes)) {
		if share := limit / int64(len(sizes)-i); size > share {
			return share
		}
		limit -= size
	}
	return math.MaxInt64
}

// chooser adds the steps that drop a record, if it is to go. It reports whether
// a later record could be.
type chooser func(b *bolt.Bucket, key, value []byte, drop *steps) (more bool, err error)

// sweep offers a bucket's records in order. They are chosen outside the writer,
// which is safe because a record that may go never comes to be needed again.
func (t *Tenant) sweep(ctx context.Context, bucket []byte, choose chooser) error {
	for from := []byte{0}; from != nil; {
		err := context.Cause(ctx)
		if err == nil {
			from, err = t.sweepStep(bucket, from, choose)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Tenant) sweepStep(bucket, from []byte, choose chooser) (next []byte, err error) {
	t.trimming.Lock()
	defer t.trimming.Unlock()
	var drop steps
	err = t.view(func(b *bolt.Bucket) error {
		seen, size, c := 0, 0, b.Bucket(bucket).Cursor()
		for key, value := c.Seek(from); key != nil; key, value = c.Next() {
			if seen++; seen > stepRecords || size > stepBytes {
				next = bytes.Clone(key)
				break
			}
			size += len(value)
			if more, err := choose(b, bytes.Clone(key), value, &drop); err != nil || !more {
				return err
			}
		}
		return nil
	})
	if len(drop) > 0 {
		err = errors.Join(err, t.update("", drop.apply))
	}
	return next, err
}

// eventTrim is one pass over a tenant's log.
type eventTrim struct {
	before time.Time
	excess int64
	// needed has neededFrom for the sessions met so far. Since it holds for the
	// whole pass, what a session keeps has no gap.
	needed  map[string]uint64
	dropped *int
}

func (e *eventTrim) due(b batch) bool { return e.excess > 0 || b.committed.Before(e.before) }

// run first brings the index on disk up to date, if anything is due. Only the
// batches that it covers are dropped.
func (e *eventTrim) run(ctx context.Context, t *Tenant) error {
	_, err := t.sweepStep(logBucket, nil, func(b *bolt.Bucket, _, value []byte, first *steps) (bool, error) {
		oldest, err := decodeBatch(value)
		if err == nil && e.due(oldest) && indexedThrough(b) < b.Bucket(logBucket).Sequence() {
			*first = steps{(*tenantTx).flushIndex}
		}
		return false, err
	})
	if err != nil {
		return err
	}
	return t.sweep(ctx, logBucket, e.choose)
}

func (e *eventTrim) choose(b *bolt.Bucket, key, value []byte, drop *steps) (more bool, err error) {
	batch, err := decodeBatch(value)
	if err != nil || !e.due(batch) {
		return false, err
	}
	session, last := batch.session, batch.last()
	if _, known := e.needed[session]; !known {
		if e.needed[session], err = neededFrom(b, session, last); err != nil {
			return false, err
		}
	}
	if last < e.needed[session] {
		e.excess -= int64(len(value))
		*e.dropped += int(batch.count)
		*drop = append(*drop, func(t *tenantTx) error { return t.trim(session, last, key) })
	}
	return true, nil
}

// neededFrom returns the first sequence number that a session must keep, given
// where its oldest batch ends. Its newest batch has its numbering and its place in
// the CLI's output, and an unfinished turn can still be read from its start.
func neededFrom(b *bolt.Bucket, session string, oldest uint64) (uint64, error) {
	needed := sessionIndex{tenant: b, session: session}.newest().last
	if needed <= oldest {
		return 0, nil // which spares decoding each session that is already trimmed
	}
	var info struct {
		Turn uint64 `json:"turn"`
	}
	if value := b.Bucket(sessionsBucket).Get([]byte(session)); value != nil {
		if err := decode(value, &info); err != nil {
			return 0, err
		}
	}
	queued, _ := b.Bucket(promptsBucket).Cursor().Seek(prefix(session))
	for _, key := range [][]byte{numbered(session, info.Turn), queued} {
		turn, err := turnAt(b, key)
		if err != nil {
			return 0, err
		}
		if bytes.HasPrefix(key, prefix(session)) && turn.ID != 0 && !turn.Status.Done() {
			needed = min(needed, turn.FirstSeq)
		}
	}
	return needed, nil
}

// turnAt returns the zero turn if there is none.
func turnAt(b *bolt.Bucket, key []byte) (turn agent.TurnInfo, err error) {
	if value := b.Bucket(turnsBucket).Get(key); value != nil {
		err = decode(value, &turn)
	}
	return turn, err
}

func (t *tenantTx) trim(session string, last uint64, key []byte) error {
	if t.in(logBucket).Get(key) == nil {
		return nil // its session has been deleted since
	}
	err := errors.Join(t.in(indexBucket).Delete(numbered(session, last)), t.dropBatch(key), t.add(dropsMark, 1))
	if marks := t.in(marksBucket); toNumber(key) > toNumber(marks.Get(trimmedMark)) {
		err = errors.Join(err, marks.Put(trimmedMark, key), marks.Put(trimmedSeqMark, number(last)))
	}
	return err
}

// auditTrim drops the record of decisions: the audit log, and settled approvals.
type auditTrim struct {
	before  time.Time
	dropped *Trimmed
}

func (a auditTrim) chooseRecord(_ *bolt.Bucket, key, value []byte, drop *steps) (more bool, err error) {
	if bytes.Compare(key, timeKey(a.before)) >= 0 {
		return false, nil
	}
	drop.removeAudit(key, value)
	a.dropped.AuditRecords++
	return true, nil
}

func (a auditTrim) chooseApproval(b *bolt.Bucket, key, value []byte, drop *steps) (more bool, err error) {
	var approval agent.Approval
	if err := decode(value, &approval); err != nil || !approval.CreatedAt.Before(a.before) {
		return false, err
	}
	if approval.Status == agent.ApprovalPending || !approval.DecidedAt.Before(a.before) || !approval.DeliveredAt.Before(a.before) {
		return true, nil
	}
	turn, err := turnAt(b, numbered(approval.Session, uint64(approval.Turn)))
	if err == nil && (turn.ID == 0 || turn.Status.Done()) {
		drop.remove(approvalsBucket, key)
		drop.remove(inboxBucket, named(approval.Session, string(key)))
		a.dropped.Approvals++
	}
	return true, err
}
