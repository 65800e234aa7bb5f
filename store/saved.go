package store

import (
	"bytes"

	"github.com/drover-runtime/drover/internal/codec"
)

// Holder returns the session that last took a saved conversation into its home.
func (t *Tenant) Holder(savedID string) (session string, err error) {
	return get[string](t, savedBucket, []byte(savedID), "saved session "+savedID)
}

func (t *tenantTx) dropSaved(session string) error {
	saved, holder := t.in(savedBucket), codec.MustMarshal(session)
	var held [][]byte
	err := deletePrefix(saved, prefix(session), func(id, _ []byte) error {
		if bytes.Equal(saved.Get(id), holder) {
			held = append(held, id)
		}
		return nil
	})
	for _, id := range held {
		if err == nil {
			err = saved.Delete(id)
		}
	}
	return err
}
