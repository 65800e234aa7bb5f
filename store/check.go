package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

const maxProblems = 100

// Report is what Check has found.
type Report struct {
	// Problems are the first hundred.
	Problems []string
	// Unchecked says why the pages were not checked, if they were not.
	Unchecked string
	Sessions  int
	Events    int
	// UsedBytes of the FileBytes are in pages that hold something.
	FileBytes, UsedBytes int64
}

// Problem adds one, unless there are enough.
func (r *Report) Problem(format string, args ...any) {
	if len(r.Problems) < maxProblems {
		r.Problems = append(r.Problems, fmt.Sprintf(format, args...))
	}
}

// Check reads the whole store, which is in dir: its pages, its records, each
// batch's checksum and numbering, and the indexes. Damage is not an error.
func (r *Reader) Check(ctx context.Context, dir string) (report Report, err error) {
	if report.Problems, err = r.checkPages(ctx, dir); errors.Is(err, agent.ErrStorage) {
		report.Unchecked, err = err.Error(), nil
	}
	if err != nil || len(report.Problems) > 0 {
		return report, err // broken pages could lead anywhere
	}
	err = r.view(func(tx *bolt.Tx) error {
		info, err := os.Stat(tx.DB().Path())
		if err != nil {
			return err
		}
		tenants := tx.Bucket(tenantsBucket)
		stats := tenants.Stats()
		report.FileBytes, report.UsedBytes = info.Size(), int64(stats.BranchAlloc+stats.LeafAlloc)
		return tenants.ForEachBucket(func(name []byte) error {
			c := tenantCheck{ctx, &report, string(name), tenants.Bucket(name)}
			c.run()
			return context.Cause(ctx)
		})
	})
	if errors.Is(err, agent.ErrDamaged) {
		report.Problem("%v", err)
		err = nil
	}
	return report, err
}

type tenantCheck struct {
	ctx    context.Context
	report *Report
	name   string
	b      *bolt.Bucket
}

func (c tenantCheck) expect(holds bool, format string, args ...any) {
	if !holds {
		c.report.Problem("tenant %s: %s", c.name, fmt.Sprintf(format, args...))
	}
}

func (c tenantCheck) has(bucket, key []byte) bool { return c.b.Bucket(bucket).Get(key) != nil }

func (c tenantCheck) each(bucket []byte, visit func(key, value []byte)) {
	_ = c.b.Bucket(bucket).ForEach(func(key, value []byte) error {
		visit(key, value)
		return c.ctx.Err()
	})
}

// records decodes a bucket's records, and gives those that are sound to visit, if
// that is not nil.
func records[T any](c tenantCheck, bucket []byte, visit func(key, value []byte, record T)) {
	c.each(bucket, func(key, value []byte) {
		var record T
		if err := decode(value, &record); err != nil {
			c.expect(false, "record %.80q in %s cannot be read: %v", key, bucket, err)
		} else if visit != nil {
			visit(key, value, record)
		}
	})
}

// indexHolds checks that an index has nothing besides the entries that were found in it.
func (c tenantCheck) indexHolds(index []byte, entries int) {
	n := c.b.Bucket(index).Stats().KeyN
	c.expect(n == entries, "%s has %d entries for %d records", index, n, entries)
}

func (c tenantCheck) run() {
	if i := slices.IndexFunc(tenantBuckets, func(name []byte) bool { return c.b.Bucket(name) == nil }); i >= 0 {
		c.expect(false, "the bucket %s is missing", tenantBuckets[i])
		return
	}
	c.sessions()
	c.journal()
	c.approvals()
	c.audit()
	owned := func(key, _ []byte, turn agent.TurnInfo) {
		session, _, _ := bytes.Cut(key, []byte{0})
		c.expect(c.has(sessionsBucket, session), "turn %d belongs to no session: %.80q", turn.ID, session)
	}
	records(c, turnsBucket, owned)
	records[agent.Prompt](c, promptsBucket, nil)
	records[KeyUse](c, keysBucket, nil)
	records[agent.StagedChange](c, stagedBucket, nil)
	records[agent.Grant](c, grantsBucket, nil)
	records[agent.RunInfo](c, runsBucket, nil)
	records[agent.Iteration](c, iterationsBucket, nil)
	records[agent.Usage](c, usageBucket, nil)
}

func (c tenantCheck) sessions() {
	counts, total := map[agent.State]uint64{}, 0
	records(c, sessionsBucket, func(id, _ []byte, info agent.SessionInfo) {
		counts[info.State]++
		total++
		c.expect(c.has(statesBucket, named(string(info.State), string(id))), "session %s is not listed as %s", id, info.State)
	})
	c.report.Sessions += total
	c.indexHolds(statesBucket, total)
	for _, state := range agent.States() {
		n := markOf(c.b, countMark(state))
		c.expect(n == counts[state], "%d sessions are %s, but %d are counted", counts[state], state, n)
	}
}

func (c tenantCheck) journal() {
	var events []agent.Event
	lasts, through, indexed, size := map[string]uint64{}, indexedThrough(c.b), 0, uint64(0)
	c.each(logBucket, func(key, value []byte) {
		n := toNumber(key)
		if size += uint64(len(value)); n <= through {
			indexed++
		}
		batch, err := decodeBatch(value)
		if err == nil {
			events, err = batch.appendAfter(events[:0], n, 0)
		}
		if err != nil {
			c.expect(false, "batch %d: %v", n, err)
			return
		}
		c.report.Events += len(events)
		last, seen := lasts[batch.session]
		lasts[batch.session] = batch.last()
		// A journal may begin anywhere: it was trimmed, here or where it came from.
		c.expect(!seen || batch.first == last+1, "the events of session %s go from %d to %d", batch.session, last, batch.first)
		c.expect(seen || c.has(sessionsBucket, []byte(batch.session)) || c.has(marksBucket, named(arrivingMark, batch.session)),
			"batch %d belongs to no session: %.80q", n, batch.session)
		c.expect(n > through || bytes.Equal(c.b.Bucket(indexBucket).Get(numbered(batch.session, batch.last())), key), "batch %d is not in the index", n)
	})
	c.indexHolds(indexBucket, indexed)
	c.expect(size == logBytes(c.b), "its events take %d bytes, but %d are counted", size, logBytes(c.b))
}

func (c tenantCheck) approvals() {
	all, pending := 0, 0
	records(c, approvalsBucket, func(id, _ []byte, approval agent.Approval) {
		all++
		c.expect(c.has(inboxBucket, named(approval.Session, string(id))), "approval %s is not in its session's inbox", id)
		if approval.Status == agent.ApprovalPending {
			pending++
			c.expect(c.has(pendingBucket, id), "approval %s is not listed as pending", id)
		}
	})
	c.indexHolds(inboxBucket, all)
	c.indexHolds(pendingBucket, pending)
}

func (c tenantCheck) audit() {
	entries := 0
	records(c, auditBucket, func(key, value []byte, record agent.AuditRecord) {
		entries += 2
		session, tool := auditIndexKeys(key, value)
		c.expect(c.has(auditByBucket, session) && c.has(auditByBucket, tool), "the audit record of %s is not in the index", record.Time)
	})
	c.indexHolds(auditByBucket, entries)
}
