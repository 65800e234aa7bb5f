package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
)

// An audit record's key is its time and then a counter, which keeps records of
// the same instant apart and in order.
func timeKey(at time.Time) []byte {
	// UnixNano is undefined outside these years.
	seconds := min(max(at.Unix(), 0), 1<<33)
	return number(uint64(time.Unix(seconds, int64(at.Nanosecond())).UnixNano()))
}

func bySession(session string) []byte { return prefix("s" + session) }

// A tool's name comes from the agent, so it may be too long for a key.
func byTool(tool string) []byte { return prefix("t" + digest(tool, 8)) }

func (s *steps) putAudit(record agent.AuditRecord, value []byte) {
	at, session, tool := record.Time, bySession(record.Session), byTool(record.Tool)
	// The JSON may be masked, so retention could not find the index's keys from it.
	value = slices.Concat(value, []byte{'\n'}, session, tool)
	*s = append(*s, func(t *tenantTx) error {
		audit, by := t.in(auditBucket), t.in(auditByBucket)
		audit.FillPercent = 1
		n, err := audit.NextSequence()
		key := binary.BigEndian.AppendUint64(timeKey(at), n)
		return errors.Join(err, audit.Put(key, value), by.Put(slices.Concat(session, key), present), by.Put(slices.Concat(tool, key), present))
	})
}

// auditIndexKeys returns the keys that a stored record has in the index.
func auditIndexKeys(key, value []byte) (session, tool []byte) {
	_, owners, _ := bytes.Cut(value, []byte{'\n'})
	split := bytes.IndexByte(owners, 0) + 1
	return slices.Concat(owners[:split], key), slices.Concat(owners[split:], key)
}

func (s *steps) removeAudit(key, value []byte) {
	session, tool := auditIndexKeys(key, value)
	s.remove(auditBucket, key)
	s.remove(auditByBucket, session)
	s.remove(auditByBucket, tool)
}

// Audit lists audit records, oldest first.
func (t *Tenant) Audit(filter agent.AuditFilter) (agent.Page[agent.AuditRecord], error) {
	list := listing[agent.AuditRecord]{
		records: auditBucket,
		keep:    func(r agent.AuditRecord) bool { return filter.Tool == "" || r.Tool == filter.Tool },
	}
	switch {
	case filter.Session != "":
		list.index, list.prefix = auditByBucket, bySession(filter.Session)
	case filter.Tool != "":
		list.index, list.prefix = auditByBucket, byTool(filter.Tool)
	}
	if !filter.Since.IsZero() {
		list.from = timeKey(filter.Since)
	}
	if !filter.Until.IsZero() {
		list.until = timeKey(filter.Until)
	}
	return list.page(t, filter.Paging)
}
