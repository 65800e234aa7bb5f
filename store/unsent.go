package store

import (
	"bytes"
	"encoding/binary"
	"errors"

	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/internal/codec"
)

// In a cluster, each change but one of events alone is also kept as the lines of
// an export, in the same commit, until a checkpoint has it. So a checkpoint reads
// only what is new, and after a crash it is known which sessions need one.

const unsentMark = "unsent"

func unsentPrefix(session string) []byte { return prefix(string(named(unsentMark, session))) }

// KeepUnsent turns that on. Call it before anything is submitted.
func (s *Store) KeepUnsent() { s.keepsUnsent = true }

func (s *steps) keepUnsent(c *Change) {
	private := line{Prompts: c.Prompts, Created: c.Created, Saved: c.Saved, Unstage: c.Unstage, Staged: c.Staged}
	public := line{Turns: c.Turns, Approvals: c.Approvals, Grants: c.Grants, Audit: c.Audit, Runs: c.Runs, Iterations: c.Iterations}
	value := []byte{'\n'} // bbolt would take an empty one for a bucket
	for _, text := range [][]byte{codec.MustMarshal(private), c.Secrets.JSON(codec.MustMarshal(public))} {
		if string(text) != "{}" {
			value = append(append(value, text...), '\n')
		}
	}
	s.keepLines(c.Session, value)
}

func (s *steps) keepLines(session string, value []byte) {
	key := unsentPrefix(session)
	*s = append(*s, func(t *tenantTx) error {
		n, err := t.in(marksBucket).NextSequence()
		return errors.Join(err, t.in(marksBucket).Put(binary.BigEndian.AppendUint64(bytes.Clone(key), n), value))
	})
}

// scan visits the keys that start with prefix, without it, until visit fails.
func scan(b *bolt.Bucket, prefix []byte, visit func(key, value []byte) error) error {
	c := b.Cursor()
	for key, value := c.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, value = c.Next() {
		if err := visit(key[len(prefix):], value); err != nil {
			return err
		}
	}
	return nil
}

// Unsent returns the number of a session's newest change that no checkpoint is
// known to have, or zero.
func (t *Tenant) Unsent(session string) (newest uint64, err error) {
	err = t.view(func(b *bolt.Bucket) error {
		return scan(b.Bucket(marksBucket), unsentPrefix(session), func(key, _ []byte) error { newest = toNumber(key); return nil })
	})
	return newest, err
}

// Sent forgets a session's changes up to a number, with the next commit.
func (t *Tenant) Sent(session string, through uint64) {
	t.store.writer.submit(write{tenant: t, done: func(error) {}, apply: func(t *tenantTx) (err error) {
		var sent [][]byte
		marks, owner := t.in(marksBucket), unsentPrefix(session)
		_ = scan(marks, owner, func(key, _ []byte) error {
			if toNumber(key) <= through {
				sent = append(sent, append(bytes.Clone(owner), key...))
			}
			return nil
		})
		for _, key := range sent {
			err = errors.Join(err, marks.Delete(key))
		}
		return err
	}})
}

// IDs returns those of all the tenant's sessions.
func (t *Tenant) IDs() (ids []string, err error) {
	err = t.view(func(b *bolt.Bucket) error {
		return scan(b.Bucket(sessionsBucket), nil, func(id, _ []byte) error { ids = append(ids, string(id)); return nil })
	})
	return ids, err
}

// Has reports whether the tenant has a session.
func (t *Tenant) Has(session string) (has bool) {
	_ = t.view(func(b *bolt.Bucket) error { has = b.Bucket(sessionsBucket).Get([]byte(session)) != nil; return nil })
	return has
}
