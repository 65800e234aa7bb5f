package store

import (
	"bytes"
	"errors"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

func (s *steps) stage(session string, dropFirst bool, changes []agent.StagedChange) {
	if dropFirst {
		*s = append(*s, func(t *tenantTx) error { return deletePrefix(t.in(stagedBucket), prefix(session), nil) })
	}
	for _, change := range changes {
		value := codec.MustMarshal(change)
		*s = append(*s, func(t *tenantTx) error {
			n, err := t.in(stagedBucket).NextSequence()
			return errors.Join(err, t.in(stagedBucket).Put(numbered(session, n), value))
		})
	}
}

// Staged returns a session's edits that are not on disk yet, in order.
func (t *Tenant) Staged(session string) (changes []agent.StagedChange, err error) {
	err = t.view(func(b *bolt.Bucket) error {
		owner, c := prefix(session), b.Bucket(stagedBucket).Cursor()
		for key, value := c.Seek(owner); bytes.HasPrefix(key, owner); key, value = c.Next() {
			changes = append(changes, agent.StagedChange{})
			if err := decode(value, &changes[len(changes)-1]); err != nil {
				return err
			}
		}
		return nil
	})
	return changes, err
}
