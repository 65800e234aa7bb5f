package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc/codes"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/store"
)

// ownership is a session's record in etcd: who has it, and its last checkpoint.
// Every change is a transaction on the revision that was read.
type ownership struct {
	Node string `json:"node"`
	// Released means that its node has stopped it, for another to take.
	Released bool `json:"released,omitzero"`
	// Awake means that it has work to go on with, so it is restored early.
	Awake bool `json:"awake,omitzero"`
	// Objects starts the names of its Layers. The first of them is whole.
	Objects string     `json:"objects"`
	Layers  []layer    `json:"layers"`
	Mark    store.Mark `json:"mark"`

	// revision is zero if there is no record.
	revision int64
}

type layer struct {
	Name string `json:"n"`
	Size int64  `json:"s"`
}

func (o ownership) names(layers []layer) (names []string) {
	for _, l := range layers {
		names = append(names, o.Objects+l.Name)
	}
	return names
}

func sizeOf(layers []layer) (total int64) {
	for _, l := range layers {
		total += l.Size
	}
	return total
}

// head names the checkpoint's content, which merging its layers leaves as it is.
func (o ownership) head() string { return fmt.Sprint(o.Objects, o.Mark.Seq, "+", sizeOf(o.Layers)) }

func (o ownership) encode() string { return string(codec.MustMarshal(o)) }

func decodeOwnership(kvs []*mvccpb.KeyValue) (o ownership) {
	if len(kvs) > 0 {
		if codec.Unmarshal(kvs[0].Value, &o) != nil || len(o.Layers) == 0 {
			o = ownership{}
		}
		o.revision = kvs[0].ModRevision
	}
	return o
}

func (o ownership) damaged() bool { return o.revision != 0 && o.Node == "" }

// ownerships reads those of several sessions, in order.
func (n *node) ownerships(ctx context.Context, sessions ...sessionName) (all []ownership, err error) {
	for batch := range slices.Chunk(sessions, batchSize) {
		var reads []clientv3.Op
		for _, s := range batch {
			reads = append(reads, clientv3.OpGet(n.etcd.sessionKey(s)))
		}
		response, err := n.etcd.do(ctx, reads...)
		if err != nil {
			return nil, err
		}
		for i := range batch {
			all = append(all, decodeOwnership(found(response, i)))
		}
	}
	return all, nil
}

func (n *node) ownership(ctx context.Context, session sessionName) (ownership, error) {
	all, err := n.ownerships(ctx, session)
	if err != nil {
		return ownership{}, err
	}
	if all[0].damaged() {
		return all[0], agent.Errorf(agent.ErrDamaged, "%s in etcd is damaged", n.etcd.sessionKey(session))
	}
	return all[0], nil
}

// change is a transaction on a session's record.
type change struct {
	session sessionName
	// from is as it was read. With no Node in to, the record is deleted.
	from, to   ownership
	conditions []clientv3.Cmp
	also       []clientv3.Op
}

// errUnsure is a refusal after a lost answer: the change may have been made, and then built on.
var errUnsure = unavailable("etcd's answer was lost, and the session's record has changed since")

// commit returns the record as it then is, and whether that is the change's doing.
// It asks again after a lost answer, for as long as the term lasts. Only with no
// error is a change that was not made sure never to have been.
func (n *node) commit(t *term, c change) (now ownership, made bool, err error) {
	key, value := n.etcd.sessionKey(c.session), c.to.encode()
	write := clientv3.OpPut(key, value)
	if c.to.Node == "" {
		write = clientv3.OpDelete(key)
	}
	conditions := append([]clientv3.Cmp{n.holds(t), unchanged(key, c.from.revision)}, c.conditions...)
	for unsure := false; ; unsure = true {
		response, err := n.etcd.txn(t.ctx, conditions, append([]clientv3.Op{write}, c.also...), clientv3.OpGet(key))
		switch {
		case err == nil && response.Succeeded:
			c.to.revision = response.Header.Revision
			return c.to, true, nil
		case err == nil:
			now = decodeOwnership(found(response, 0))
			if made = unsure && now.revision != c.from.revision && now.encode() == value; unsure && !made {
				err = errUnsure
			}
			return now, made, err
		case lasting(err) || !pause(t.ctx, retryDelay):
			return now, false, err
		}
		n.log.Warn("etcd has not answered a write", "tenant", c.session.tenant, "session", c.session.id, "error", err)
	}
}

// lasting reports a refusal that asking again will not cure, such as that etcd is full.
func lasting(err error) bool {
	refusal, ok := errors.AsType[rpctypes.EtcdError](err)
	return ok && slices.Contains([]codes.Code{codes.InvalidArgument, codes.ResourceExhausted, codes.PermissionDenied}, refusal.Code())
}

func (n *node) ownedKey(node string, s sessionName) string {
	return n.etcd.key(ownedKeys, node, s.tenant, s.id)
}

func (n *node) createKey(tenant, key string) string {
	sum := sha256.Sum256([]byte(key))
	return n.etcd.key(createKeys, tenant, fmt.Sprintf("%x", sum[:16]))
}

// tenantObjects starts the names of a tenant's objects. It differs after each
// deletion, so that clearing away the old ones spares the new.
func tenantObjects(tenant string, life int64) string {
	return fmt.Sprintf("tenants/%s/%d/", tenant, life)
}

func errNoSession(id string) error {
	return agent.Errorf(agent.ErrNotFound, "there is no session %.100q", id)
}
