package cluster

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/errgroup"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/custody"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/tokens"
)

const (
	// transfers is how many sessions a node moves or restores at once.
	transfers = 16
	// rememberedOwners bounds the cache that spares etcd a read for each forwarded request.
	rememberedOwners = 1 << 16
)

// node is the runtime's custodian, and the server's mesh.
type node struct {
	config Config
	log    *slog.Logger
	etcd   *etcd
	bucket bucket
	self   *identity
	peers  *peers
	shared mirror

	system *actors.System
	rt     *runtime.Runtime
	server *server.Server

	// ctx ends when the node stops, which waits for work.
	ctx    context.Context
	cancel context.CancelFunc
	work   sync.WaitGroup

	// term is set while the node holds its lease and knows which sessions are its own.
	term        atomic.Pointer[term]
	termChanged signal
	draining    atomic.Bool
	members     atomic.Pointer[roll]
	// outage is why the last term ended, or did not begin.
	outage               atomic.Pointer[error]
	rollChanged          signal
	drains               lock
	deleting, publishing sync.Mutex
	owners               *lru.Cache[sessionName, sighting]

	mu       sync.Mutex
	replicas map[sessionKey]*replica
	gates    map[sessionKey]*gate
	accounts map[*actors.Tenant]*account
	eras     map[string]era
}

type sessionName struct{ tenant, id string }

// sessionKey tells a tenant from a deleted one with its name.
type sessionKey struct {
	tenant *actors.Tenant
	id     string
}

func (k sessionKey) name() sessionName { return sessionName{k.tenant.Store.Name, k.id} }

func newNode(config Config) (*node, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	n := &node{
		config: config, log: config.Runtime.Logger, bucket: bucket{config.Bucket}, drains: newLock(),
		replicas: map[sessionKey]*replica{}, gates: map[sessionKey]*gate{}, accounts: map[*actors.Tenant]*account{}, eras: map[string]era{},
	}
	n.owners, _ = lru.New[sessionName, sighting](rememberedOwners) // only a bad size fails
	n.members.Store(&roll{})
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n, nil
}

func (n *node) start(ctx context.Context) (err error) {
	if n.etcd, err = dial(n.config.Etcd); err != nil {
		return err
	}
	cluster, err := n.findCluster(ctx)
	if err != nil {
		return err
	}
	if n.self, err = loadIdentity(n.config.Runtime.Dir, cluster); err != nil {
		return err
	}
	if n.peers, err = newPeers(n); err != nil {
		return err
	}
	n.config.Runtime.Custodian = n
	if n.rt, err = runtime.Open(ctx, n.config.Runtime); err != nil {
		return err
	}
	api := &n.config.Server
	api.Runtime, api.Mesh, api.Tokens = n.rt, n, tokens.New(newTokenStore(n.etcd, &n.shared))
	if n.server, err = server.New(*api); err != nil {
		return err
	}
	n.work.Go(func() { n.peers.serve(n.config.Peers, n.peerRoutes()) })
	n.work.Go(func() { n.shared.follow(n.ctx, n.etcd, n.noteChanges) })
	n.work.Go(n.stayJoined)
	var why error
	err = n.termChanged.until(ctx, func() (bool, error) {
		if last := n.outage.Load(); last != nil {
			why = *last
		}
		return n.Err() == nil || errors.Is(why, agent.ErrInvalid), nil
	})
	if n.Err() == nil {
		return nil
	}
	return errors.Join(why, err)
}

// stop also undoes a start that failed.
func (n *node) stop(leave bool) (err error) {
	if n.server != nil {
		n.server.Close()
	}
	t, _ := n.current()
	if t != nil {
		err = n.lastCheckpoints(t, leave)
	}
	n.mu.Lock()
	n.cancel()
	n.mu.Unlock()
	if n.peers != nil {
		n.peers.close()
	}
	n.work.Wait()
	n.retire(0)
	// With no session to come back to, it would only be listed as missing.
	leave = leave && (t == nil || len(n.ownSessions())+len(t.skipped) > 0)
	if n.rt != nil && leave {
		err = errors.Join(err, n.rt.Detach())
	} else if n.rt != nil {
		err = errors.Join(err, n.rt.Close())
	}
	if t != nil && !leave {
		n.resign(t) // only now are its CLIs surely gone
	}
	if n.etcd != nil {
		n.etcd.Close()
	}
	return err
}

// lastCheckpoints leaves the bucket as fresh as it can, in case the node stays away.
func (n *node) lastCheckpoints(t *term, leave bool) error {
	n.draining.Store(true)
	ctx, cancel := context.WithTimeoutCause(t.ctx, 3*n.config.Lease, unavailable("the last checkpoints took too long"))
	defer cancel()
	_ = n.announce(ctx, t) // it only keeps new sessions away
	var group errgroup.Group
	group.SetLimit(4 * transfers)
	for _, key := range n.ownSessions() {
		group.Go(func() error {
			if !leave {
				_ = key.tenant.Seal(ctx, key.id) // if it fails, so does the checkpoint
			}
			if err := n.Secure(ctx, key.tenant, key.id); err != nil && key.tenant.Store.Has(key.id) {
				return err
			}
			return nil
		})
	}
	return errors.Join(group.Wait(), n.publishUsage(ctx, t, false))
}

// background runs work that stop waits for, unless the node has stopped.
func (n *node) background(work func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() == nil {
		n.work.Go(work)
	}
}

func (n *node) fence() string { return filepath.Join(custody.Dir(n.config.Runtime.Dir), "fence") }

func (n *node) Bind(system *actors.System) { n.system = system }

func (n *node) Node() actors.Node { return actors.Node{Name: n.config.Name, Fence: n.fence()} }

// tenant loads one, if need be.
func (n *node) tenant(ctx context.Context, name string) (*actors.Tenant, error) {
	if _, err := n.rt.For(ctx, name); err != nil {
		return nil, err
	}
	if t := n.system.Loaded(name); t != nil {
		return t, nil
	}
	return nil, agent.ErrClosed
}

func unavailable(format string, args ...any) error {
	return agent.Errorf(agent.ErrUnavailable, format, args...)
}

// pause returns false if ctx ends first.
func pause(ctx context.Context, delay time.Duration) bool {
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// within returns a context that also ends with another, for the same cause.
func within(ctx, other context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}
