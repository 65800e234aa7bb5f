package cluster

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/custody"
)

// handoffs are a tenant's, in etcd, each under a lease of its own.
type handoffs struct {
	ctx    context.Context
	etcd   *etcd
	tenant string
}

func (n *node) Handoffs(ctx context.Context, t *actors.Tenant) custody.Handoffs {
	return handoffs{ctx, n.etcd, t.Store.Name}
}

func (h handoffs) key(token string) string {
	return h.etcd.key(handoffKeys, h.tenant, fmt.Sprintf("%x", sha256.Sum256([]byte(token))))
}

func (h handoffs) Offer(savedID, _ string) (agent.Handoff, error) {
	offer := autohand.NewHandoff(savedID)
	ctx, cancel := context.WithTimeout(h.ctx, requestTimeout)
	defer cancel()
	life, err := h.etcd.Grant(ctx, int64(time.Until(offer.ExpiresAt).Round(time.Second)/time.Second))
	if err != nil {
		return offer, etcdFailure(h.ctx, err)
	}
	_, err = h.etcd.do(h.ctx, clientv3.OpPut(h.key(offer.Token), savedID, clientv3.WithLease(life.ID)))
	return offer, err
}

func (h handoffs) Find(token string) (savedID string, spend func() error, err error) {
	read := clientv3.OpGet(h.key(token))
	if token == "" {
		read = clientv3.OpGet(h.etcd.key(handoffKeys, h.tenant, ""), clientv3.WithLastRev()...)
	}
	response, err := h.etcd.do(h.ctx, read)
	if err != nil {
		return "", nil, err
	}
	if len(found(response, 0)) == 0 {
		return "", nil, autohand.ErrNoHandoff
	}
	open := found(response, 0)[0]
	return string(open.Value), func() error {
		_, err := h.etcd.do(context.WithoutCancel(h.ctx), clientv3.OpDelete(string(open.Key)))
		return err
	}, nil
}

// givePath is where a node asks another for the session that holds a conversation.
const givePath = "/cluster/give/"

// Summon asks every node, since a conversation changes hands too seldom to be worth an index.
func (n *node) Summon(ctx context.Context, t *actors.Tenant, savedID string, consent bool) error {
	path := givePath + t.Store.Name + "?" + url.Values{"saved": {savedID}, "to": {n.self.id}, "consent": {fmt.Sprint(consent)}}.Encode()
	seats := n.members.Load().seats
	failures := make([]error, len(seats))
	var asking sync.WaitGroup
	for i, s := range seats {
		if !s.Local {
			asking.Go(func() { failures[i] = n.ask(ctx, s, path) })
		}
	}
	asking.Wait()
	if _, err := t.Store.Holder(savedID); err == nil {
		return nil
	}
	err := errors.Join(failures...)
	if errors.Is(err, errDeclined) {
		return agent.Errorf(agent.ErrConflict, "%v", err)
	}
	return err
}

func (n *node) giveOnRequest(w http.ResponseWriter, r *http.Request) {
	t, err := n.current()
	tenant := n.system.Loaded(r.PathValue("tenant"))
	if err == nil && tenant != nil {
		ctx, end := within(r.Context(), t.ctx)
		defer end(nil)
		err = n.give(ctx, t, tenant, r.FormValue("saved"), r.FormValue("to"), r.FormValue("consent") == "true")
	}
	answerPeer(w, err, errors.Is(err, agent.ErrConflict))
}

// give does nothing if this node has no such conversation.
func (n *node) give(ctx context.Context, t *term, tenant *actors.Tenant, savedID, to string, consent bool) error {
	holder, err := tenant.Store.Holder(savedID)
	if errors.Is(err, agent.ErrNotFound) {
		return nil
	}
	patience, cancel := context.WithTimeoutCause(ctx, requestTimeout, unavailable("session %s is moving, or busy", holder))
	defer cancel()
	if err == nil {
		err = n.drains.take(patience)
	}
	if err != nil {
		return err
	}
	defer n.drains.release()
	switch info, err := tenant.Store.Session(holder); {
	case err != nil:
		return err
	case info.Turn != 0 || info.Queued > 0:
		return agent.Errorf(agent.ErrConflict, "session %s has saved session %s, and is working; wait for its turns, or abort them", holder, savedID)
	case info.SavedSession == savedID && !consent && info.State != agent.StateStopped:
		return agent.Errorf(agent.ErrConflict, "session %s is using saved session %s; stop it, fork it or hand it off", holder, savedID)
	}
	if err := tenant.AwaitPause(patience, holder); err != nil {
		tenant.Resume(holder)
		return err
	}
	return n.handOver(ctx, t, sessionKey{tenant, holder}, func(r *roll, _ sessionName) *seat { return r.find(to) })
}
