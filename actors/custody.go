package actors

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/store"
)

// Custodian keeps a cluster's sessions off their node too, and shares out each
// tenant's quota among the nodes.
type Custodian interface {
	// Node describes this one. It does not change.
	Node() Node
	// Enlist is Secure for a new session. One that the cluster refuses is removed.
	Enlist(ctx context.Context, t *Tenant, id string) error
	// Secure returns once all that is committed of a session is in a checkpoint. If
	// ctx ends first, the checkpoint is still made.
	Secure(ctx context.Context, t *Tenant, id string) error
	// Changed is Secure that does not wait.
	Changed(t *Tenant, id string)
	// Delete takes a session out of the cluster, with local for this node's copy.
	Delete(ctx context.Context, t *Tenant, id string, local func() error) error
	// AwaitProcess waits until the node holds its lease, and the tenant has room.
	AwaitProcess(ctx context.Context, t *Tenant, need Need) (release func(), err error)
	// ReservePrompt takes a place in the tenant's queue, until Load counts it.
	ReservePrompt(ctx context.Context, t *Tenant) (release func(), err error)
	// Elsewhere is the tenant's load on the other nodes, as far as it has a quota.
	Elsewhere(t *Tenant) Load
}

// Node is how a runtime runs as part of a cluster.
type Node struct {
	Name string
	// Fence is the file that holds how long its process trees may live.
	Fence string
}

// Need is how much a process needs a place in its tenant's quota.
type Need int

// The needs.
const (
	Wanted  Need = iota // it waits for one
	Spare               // it does without
	Adopted             // it is alive already
)

// Load is what counts towards a tenant's quota.
type Load struct {
	Working, Queued int
	// Tokens are today's.
	Tokens int64
}

// Load returns the tenant's on this node.
func (t *Tenant) Load() Load {
	return Load{t.system.live.working(t), int(t.queued.Load()), t.today.add(time.Now(), 0)}
}

func (t *Tenant) elsewhere() Load {
	if c := t.system.config.Custodian; c != nil {
		return c.Elsewhere(t)
	}
	return Load{}
}

// Tenants returns those that are loaded.
func (s *System) Tenants() (tenants []*Tenant) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, t := range s.tenants {
		tenants = append(tenants, t)
	}
	return tenants
}

// Loaded returns a tenant, or nil.
func (s *System) Loaded(name string) *Tenant {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tenants[name]
}

// Room returns how many CLIs the machine takes, and how many more.
func (s *System) Room() (capacity, free int) { return s.live.limit, s.live.free() }

// EvictIdle hibernates one of the tenant's idle CLIs, unless one is leaving already.
func (t *Tenant) EvictIdle() { t.system.live.evictOne(t) }

// securePatience is how long a caller waits for a checkpoint.
const securePatience = 30 * time.Second

// acknowledge returns the outcome of a request once a checkpoint has it. So too
// for a refusal, which may stand for an earlier request that was not acknowledged.
func (t *Tenant) acknowledge(ctx context.Context, id string, outcome error, secure func(Custodian, context.Context, *Tenant, string) error) error {
	c := t.system.config.Custodian
	if c == nil || errors.Is(outcome, agent.ErrUnavailable) || errors.Is(outcome, agent.ErrClosed) || errors.Is(outcome, agent.ErrNotFound) {
		return outcome
	}
	ctx, cancel := context.WithTimeoutCause(ctx, securePatience, agent.Errorf(agent.ErrUnavailable, "the change is not stored off the node yet"))
	defer cancel()
	if err := secure(c, ctx, t, id); err != nil {
		return err
	}
	return outcome
}

// SaveFiles has a cluster keep what the host has changed in a session's folder.
func (t *Tenant) SaveFiles(ctx context.Context, id string) error {
	if t.system.config.Custodian == nil {
		return nil
	}
	return t.Do(ctx, id, session.Touch{})
}

// wantsCheckpoint picks the changes that nobody waits for, but that should not
// wait for the next: a turn's end, a question, and the end of a process.
func (a *sessionActor) wantsCheckpoint(input session.Input, change *store.Change) bool {
	if _, made := input.(session.Create); made || change.Info == nil || a.tenant.system.config.Custodian == nil {
		return false
	}
	return a.state.Settled() || len(change.Approvals) > 0 && change.Info.Pending > 0 ||
		slices.ContainsFunc(change.Turns, func(turn agent.TurnInfo) bool { return turn.Status.Done() })
}

// secured waits until a checkpoint says what the CLI is about to be told. So
// another node knows of all that may have happened, and a stale one does nothing.
func (p *process) secured() bool {
	c := p.tenant.system.config.Custodian
	if c == nil {
		return true
	}
	p.securing.Store(true)
	defer p.securing.Store(false)
	if c.Secure(p.ctx, p.tenant, p.session) != nil {
		p.kill()
		return false
	}
	return true
}

// checkpointWait returns secured for a job, which gives up when the actor closes.
func (a *sessionActor) checkpointWait() (secured func() bool) {
	c := a.tenant.system.config.Custodian
	if c == nil {
		return func() bool { return true }
	}
	ctx, cancel := context.WithCancel(a.tenant.ctx)
	if a.giveUp = cancel; a.closing {
		cancel()
	}
	return func() bool {
		defer cancel()
		return c.Secure(ctx, a.tenant, a.id) == nil
	}
}

func (p *process) awaitCluster() (release func(), err error) {
	c, need := p.tenant.system.config.Custodian, Wanted
	switch {
	case c == nil:
		return func() {}, nil
	case p.child != nil:
		need = Adopted
	case p.launch.Generation == 0:
		need = Spare
	}
	return c.AwaitProcess(p.ctx, p.tenant, need)
}

func errFenced() *agent.Fault {
	return agent.Errorf(agent.ErrUnavailable, "its node could not renew its lease")
}

// reservePrompt takes no place for a prompt that is only being repeated.
func (t *Tenant) reservePrompt(ctx context.Context, id, key string) (release func(), err error) {
	if c := t.system.config.Custodian; c != nil && t.Settings().Quota.QueuedPrompts > 0 {
		if _, err := t.Store.Key(id, key); err != nil {
			return c.ReservePrompt(ctx, t)
		}
	}
	return func() {}, nil
}
