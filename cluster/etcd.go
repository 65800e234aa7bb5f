package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/drover-runtime/drover/agent"
)

// The keys under the prefix. Every node holds a copy of those in sharedKeys.
const (
	clusterKey  = "id"
	sessionKeys = "sessions/" // tenant/session → ownership
	ownedKeys   = "owned/"    // node/tenant/session
	createKeys  = "keys/"     // tenant/digest of an idempotency key → session
	countKeys   = "counted/"  // tenant, written by each create that has counted its sessions
	usageKeys   = "usage/"    // tenant/day/node → agent.Usage
	termKeys    = "terms/"    // node, written as each term begins, under its lease
	lostKeys    = "lost/"     // node, from a takeover until it has looked at what it lost
	handoffKeys = "handoffs/" // tenant/digest of a token → saved conversation
	trashKeys   = "trash/"    // a prefix of objects to delete

	sharedKeys = "watched/"
	nodeKeys   = sharedKeys + "nodes/"  // node → member, under its lease
	roomKeys   = sharedKeys + "room/"   // node → free places, under its lease
	rosterKeys = sharedKeys + "roster/" // node → name, while it may own a session
	tokenKeys  = sharedKeys + "tokens/" // token → tokens.Record
	eraKeys    = sharedKeys + "eras/"   // tenant, written by each move
	lifeKeys   = sharedKeys + "lives/"  // tenant, written by each deletion
	loadKeys   = sharedKeys + "loads/"  // tenant/node → load, under its lease
	spentKeys  = sharedKeys + "spent/"  // tenant/node → its latest agent.Usage
)

const (
	requestTimeout = 5 * time.Second
	// batchSize is under etcd's default limit on the operations of a transaction.
	batchSize = 100
)

type etcd struct {
	*clientv3.Client
	prefix string
}

func dial(config Etcd) (*etcd, error) {
	hasCertificate := config.TLS != nil && (len(config.TLS.Certificates) > 0 || config.TLS.GetClientCertificate != nil)
	switch {
	case len(config.Endpoints) == 0:
		return nil, agent.Errorf(agent.ErrInvalid, "a cluster needs etcd's endpoints")
	case hasCertificate && slices.ContainsFunc(config.Endpoints, func(e string) bool { return strings.HasPrefix(e, "http://") }):
		return nil, agent.Errorf(agent.ErrInvalid, "etcd's certificate would not be used with an http:// endpoint; use https://")
	case !hasCertificate && config.Password == "" && !config.Unprotected:
		return nil, agent.Errorf(agent.ErrInvalid,
			"any agent could take over the fleet through an etcd that asks for no credential; give a certificate or a password, or if agents cannot reach it, set unprotected")
	}
	c := config.Config
	c.Logger = cmp.Or(c.Logger, zap.NewNop())
	c.DialTimeout, c.DialKeepAliveTime, c.DialKeepAliveTimeout = cmp.Or(c.DialTimeout, requestTimeout), cmp.Or(c.DialKeepAliveTime, 10*time.Second), cmp.Or(c.DialKeepAliveTimeout, requestTimeout)
	// gRPC's own delay between attempts grows far past a lease.
	soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, Jitter: 0.2, MaxDelay: 400 * time.Millisecond}, MinConnectTimeout: requestTimeout}
	c.DialOptions = append([]grpc.DialOption{grpc.WithConnectParams(soon)}, c.DialOptions...)
	client, err := clientv3.New(c)
	if err != nil {
		return nil, unavailable("cannot use etcd at %s: %v", strings.Join(c.Endpoints, ", "), err)
	}
	return &etcd{client, strings.TrimSuffix(cmp.Or(config.Prefix, "/drover"), "/") + "/"}, nil
}

// key joins the start of a key and its parts. An empty last part makes a prefix.
func (e *etcd) key(start string, parts ...string) string {
	return e.prefix + start + strings.Join(parts, "/")
}

func (e *etcd) sessionKey(s sessionName) string { return e.key(sessionKeys, s.tenant, s.id) }

// etcdFailure keeps a caller's own reason for leaving apart from etcd's silence.
func etcdFailure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("etcd is %w: %w", agent.ErrUnavailable, err))
}

// txn makes one transaction. After an error, it may or may not have been made.
func (e *etcd) txn(ctx context.Context, conditions []clientv3.Cmp, then []clientv3.Op, otherwise ...clientv3.Op) (*clientv3.TxnResponse, error) {
	bounded, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := e.Txn(bounded).If(conditions...).Then(then...).Else(otherwise...).Commit()
	return response, etcdFailure(ctx, err)
}

// do is txn with no condition.
func (e *etcd) do(ctx context.Context, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	return e.txn(ctx, nil, ops)
}

// found returns what a transaction's nth operation has read.
func found(response *clientv3.TxnResponse, n int) []*mvccpb.KeyValue {
	return response.Responses[n].GetResponseRange().GetKvs()
}

// list reads the keys from one on, of those with a prefix, as of one revision.
func (e *etcd) list(ctx context.Context, prefix, from string) (all []*mvccpb.KeyValue, revision int64, err error) {
	for from, end := prefix+from, clientv3.GetPrefixRangeEnd(prefix); ; {
		response, err := e.do(ctx, clientv3.OpGet(from, clientv3.WithRange(end), clientv3.WithLimit(2000), clientv3.WithRev(revision)))
		if err != nil {
			return nil, 0, err
		}
		all, revision = append(all, found(response, 0)...), cmp.Or(revision, response.Header.Revision)
		if !response.Responses[0].GetResponseRange().More {
			return all, revision, nil
		}
		from = string(all[len(all)-1].Key) + "\x00"
	}
}

func absent(key string) clientv3.Cmp { return clientv3.Compare(clientv3.CreateRevision(key), "=", 0) }

// unchanged holds for an absent key too, with revision zero.
func unchanged(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}
