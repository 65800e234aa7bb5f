package store

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

const (
	// arrivingMark is on a session whose journal is stored, but not yet its record.
	arrivingMark = "arriving"
	// arrivedOffset is in the batches that were committed somewhere else first.
	arrivedOffset = -1
)

// Admit stores a session that has arrived, and then a first change of its own.
// It is ErrConflict if the tenant has the session, or one of its approvals.
func (t *Tenant) Admit(a *Arrival, first Change) (err error) {
	id := a.Record.Info.ID
	if _, taken := t.arriving.LoadOrStore(id, true); taken {
		return agent.Errorf(agent.ErrConflict, "session %s is being imported already", id)
	}
	defer t.arriving.Delete(id)
	records, err := t.stepsOf(a, first.Info)
	if err := cmp.Or(err, t.Conflict(a)); err != nil {
		return err
	}
	// The session may have been here before, and have had other events with these numbers.
	t.arrivals.Add(1)
	err = a.batches(stepBytes, func(group []spooled) error {
		return t.update(id, func(t *tenantTx) error {
			err := t.in(marksBucket).Put(named(arrivingMark, id), present)
			for _, each := range group {
				err = errors.Join(err, t.appendBatch(id, each.Last, each.Batch))
			}
			return err
		})
	})
	if err != nil {
		return errors.Join(err, t.DeleteSession(id))
	}
	own, _ := t.stepsFor(first)
	records.remove(marksBucket, named(arrivingMark, id))
	return t.update(id, append(records, own...).apply)
}

// Conflict returns why Admit would refuse an arrival.
func (t *Tenant) Conflict(a *Arrival) error {
	return t.view(func(b *bolt.Bucket) error {
		if id := a.Record.Info.ID; b.Bucket(sessionsBucket).Get([]byte(id)) != nil {
			return agent.Errorf(agent.ErrConflict, "session %s is here already; delete it first, or fork it for a copy", id)
		}
		for id := range a.ids {
			if b.Bucket(approvalsBucket).Get([]byte(id)) != nil {
				return agent.Errorf(agent.ErrConflict, "approval %s is another session's", id)
			}
		}
		return nil
	})
}

// stepsOf encodes all but the journal and the record, which is given as it will be.
func (t *Tenant) stepsOf(a *Arrival, info *agent.SessionInfo) (s steps, err error) {
	id := info.ID
	var audited time.Time // a session's audit outlives it, so some may be here already
	held := map[string]bool{}
	err = t.view(func(b *bolt.Bucket) error {
		for _, c := range a.changes {
			held[c.Saved] = b.Bucket(savedBucket).Get([]byte(c.Saved)) != nil
		}
		return scan(b.Bucket(auditByBucket), bySession(id), func(key, _ []byte) error {
			audited = time.Unix(0, int64(toNumber(key[:8])))
			return nil
		})
	})
	for _, c := range a.changes {
		if c.Audit = slices.DeleteFunc(c.Audit, func(r agent.AuditRecord) bool { return !r.Time.After(audited) }); held[c.Saved] {
			c.Saved = ""
		}
		for i := range c.Audit {
			c.Audit[i].Tenant = t.Name
		}
		if c.Info = info; info.Spec.Key == "" {
			c.Created = ""
		}
		s.putRecords(&c)
	}
	s.putRecords(&Change{
		Session: id, Staged: a.Staged,
		Prompts: slices.Collect(maps.Values(a.prompts)), Turns: slices.Collect(maps.Values(a.turns)), Grants: slices.Collect(maps.Values(a.grants)),
	})
	return s, err
}

// DropHalfAdmitted removes the journals that a crash during Admit has left.
func (t *Tenant) DropHalfAdmitted() error {
	var ids []string
	err := t.view(func(b *bolt.Bucket) error {
		return scan(b.Bucket(marksBucket), prefix(arrivingMark), func(id, _ []byte) error { ids = append(ids, string(id)); return nil })
	})
	for _, id := range ids {
		err = errors.Join(err, t.DeleteSession(id))
	}
	return err
}

// ForgetSession is DeleteSession for one that lives on elsewhere, with its audit.
func (t *Tenant) ForgetSession(id string) error {
	return t.update(id, func(t *tenantTx) error {
		var drop steps
		_ = scan(t.in(auditByBucket), bySession(id), func(key, _ []byte) error {
			drop.removeAudit(slices.Clone(key), t.in(auditBucket).Get(key))
			return nil
		})
		return errors.Join(drop.apply(t), t.deleteSession(id))
	})
}
