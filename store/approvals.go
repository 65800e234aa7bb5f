package store

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

func (s *steps) putApproval(approval agent.Approval, value []byte) {
	id := approval.ID
	s.put(approvalsBucket, []byte(id), value)
	s.put(inboxBucket, named(approval.Session, id), present)
	if approval.Status == agent.ApprovalPending {
		s.put(pendingBucket, []byte(id), present)
	} else {
		s.remove(pendingBucket, []byte(id))
	}
}

// Approval returns an approval as last committed.
func (t *Tenant) Approval(id string) (agent.Approval, error) {
	return get[agent.Approval](t, approvalsBucket, []byte(id), fmt.Sprintf("approval %q", id))
}

// Approvals lists approvals, oldest first.
func (t *Tenant) Approvals(filter agent.ApprovalFilter) (agent.Page[agent.Approval], error) {
	list := listing[agent.Approval]{records: approvalsBucket}
	switch {
	case filter.Session != "":
		list.index, list.prefix = inboxBucket, prefix(filter.Session)
		list.keep = func(a agent.Approval) bool { return filter.All || a.Status == agent.ApprovalPending }
	case !filter.All:
		list.index = pendingBucket
	}
	return list.page(t, filter.Paging)
}

func digest(text string, size int) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:size])
}

func grantPrefix(scope agent.Scope, owner string) string {
	return string(scope) + "-" + digest(owner, 12) + "-"
}

// GrantID returns the ID of the one grant that a scope can hold for a subject.
func GrantID(scope agent.Scope, owner, subject string) string {
	return grantPrefix(scope, owner) + digest(subject, 16)
}

// Grant returns a remembered decision, or ErrNotFound.
func (t *Tenant) Grant(id string) (agent.Grant, error) {
	return get[agent.Grant](t, grantsBucket, []byte(id), fmt.Sprintf("grant %q", id))
}

// FindGrants returns those of the given grants that exist.
func (t *Tenant) FindGrants(ids ...string) (grants []agent.Grant, err error) {
	err = t.view(func(b *bolt.Bucket) error {
		for _, id := range ids {
			if value := b.Bucket(grantsBucket).Get([]byte(id)); value != nil {
				grants = append(grants, agent.Grant{})
				if err := decode(value, &grants[len(grants)-1]); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return grants, err
}

// Grants lists the remembered decisions.
func (t *Tenant) Grants(paging agent.Paging) (agent.Page[agent.Grant], error) {
	return listing[agent.Grant]{records: grantsBucket}.page(t, paging)
}

// ReplaceWideGrants makes these the tenant's grants, besides those of its sessions.
func (t *Tenant) ReplaceWideGrants(grants []agent.Grant) error {
	var s steps
	s.putRecords(&Change{Grants: grants})
	return t.update("", func(t *tenantTx) error {
		drop := func(scope agent.Scope) error { return deletePrefix(t.in(grantsBucket), []byte(scope+"-"), nil) }
		return errors.Join(drop(agent.ScopeProject), drop(agent.ScopeTenant), s.apply(t))
	})
}

// Revoke forgets a grant, and puts the given record in the audit log.
func (t *Tenant) Revoke(grant agent.Grant, record agent.AuditRecord) error {
	var s steps
	id := grant.ID
	if t.store.keepsUnsent && grant.Scope == agent.ScopeSession {
		s.keepLines(grant.Owner, append(codec.MustMarshal(line{Revoked: id}), '\n'))
	}
	s.putAudit(record, codec.MustMarshal(record))
	return t.update("", func(t *tenantTx) error { return errors.Join(t.in(grantsBucket).Delete([]byte(id)), s.apply(t)) })
}
