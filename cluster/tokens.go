package cluster

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/tokens"
)

// OpenTokens returns a cluster's tokens, for a program that is not one of its nodes.
func OpenTokens(config Etcd) (keyring *tokens.Keyring, release func(), err error) {
	e, err := dial(config)
	if err != nil {
		return nil, nil, err
	}
	return tokens.New(newTokenStore(e, nil)), func() { e.Close() }, nil
}

// tokenStore answers from the node's copy, if it has one.
type tokenStore struct {
	etcd   *etcd
	shared *mirror
	// misses bounds the reads that strangers can cause with made-up tokens.
	misses lock
}

func newTokenStore(e *etcd, shared *mirror) tokenStore { return tokenStore{e, shared, make(lock, 2)} }

func (s tokenStore) Put(ctx context.Context, record tokens.Record) error {
	_, err := s.etcd.do(ctx, clientv3.OpPut(s.etcd.key(tokenKeys, record.ID), string(codec.MustMarshal(record))))
	return err
}

func (s tokenStore) Delete(ctx context.Context, id string) error {
	response, err := s.etcd.do(ctx, clientv3.OpDelete(s.etcd.key(tokenKeys, id)))
	switch {
	case err != nil:
		return err
	case response.Responses[0].GetResponseDeleteRange().Deleted == 0:
		return agent.ErrNotFound
	case s.shared == nil:
		return nil
	}
	return s.shared.await(ctx, response.Header.Revision)
}

func (s tokenStore) Get(ctx context.Context, id string) (record tokens.Record, err error) {
	if s.shared != nil {
		if known, ok := s.shared.get(tokenKeys, id); ok {
			err = codec.Unmarshal(known.value, &record)
			return record, err
		}
	}
	// It may have been made a moment ago.
	if err := s.misses.take(ctx); err != nil {
		return record, err
	}
	defer s.misses.release()
	response, err := s.etcd.do(ctx, clientv3.OpGet(s.etcd.key(tokenKeys, id)))
	if err != nil {
		return record, err
	}
	if len(found(response, 0)) == 0 {
		return record, agent.ErrNotFound
	}
	err = codec.Unmarshal(found(response, 0)[0].Value, &record)
	return record, err
}

func (s tokenStore) List(ctx context.Context) ([]tokens.Record, error) {
	all, _, err := s.etcd.list(ctx, s.etcd.key(tokenKeys), "")
	records := make([]tokens.Record, len(all))
	for i := 0; err == nil && i < len(all); i++ {
		err = codec.Unmarshal(all[i].Value, &records[i])
	}
	return records, err
}
