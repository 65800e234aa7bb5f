package actors

import (
	"cmp"
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/oklog/ulid/v2"
	"golang.org/x/sync/semaphore"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/redact"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/store"
)

// Output that has been read but not committed is bounded, since mailboxes are not.
const (
	sessionCredit = 2 << 20
	tenantCredit  = 8 << 20
)

// Tenant is the way to a tenant's sessions.
type Tenant struct {
	Store *store.Tenant

	system   *System
	pid      *actor.PID
	credit   *semaphore.Weighted
	settings atomic.Pointer[Settings]
	spares   spares
	errands  errands
	// sparing ends when the tenant begins to shut down.
	sparing context.Context
	today   dayTokens
	queued  atomic.Int64 // prompts, in its sessions that have an actor
	// ctx ends with the system, or when the tenant is deleted.
	ctx      context.Context
	cancel   context.CancelFunc
	shutDown func() <-chan struct{}

	secretsMu sync.Mutex
	secrets   atomic.Pointer[redact.Redactor]
}

// Tenant starts a tenant's actor and takes up its unfinished work, or if it is
// running, replaces its settings.
func (s *System) Tenant(name string, settings Settings) (*Tenant, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closing {
		return nil, agent.ErrClosed
	}
	t := s.tenants[name]
	if t == nil {
		t = &Tenant{Store: s.store.Tenant(name), system: s, credit: semaphore.NewWeighted(tenantCredit)}
		t.learnSecrets(s.config.Secrets)
		t.ctx, t.cancel = context.WithCancel(s.ctx)
		var stopSparing context.CancelFunc
		t.sparing, stopSparing = context.WithCancel(t.ctx)
		unclaimed, _ := os.ReadDir(t.unclaimed(""))
		for _, folder := range unclaimed {
			t.removeUnclaimed(folder.Name())
		}
		arriving, _ := os.ReadDir(s.arriving(name, ""))
		for _, folder := range arriving {
			_ = t.dropArriving(folder.Name()) // what is left is tried again at the next start
		}
		t.shutDown = sync.OnceValue(func() <-chan struct{} {
			stopSparing()
			settled := make(chan struct{})
			s.actors.Root.Send(t.pid, shutDown{settled})
			return settled
		})
	}
	for _, cli := range settings.Profiles {
		t.learnSecrets(autohand.Secrets(cli))
	}
	t.learnSecrets(settings.Secrets)
	settings.findPrivate()
	t.settings.Store(&settings)
	if t.pid != nil {
		return t, nil
	}
	awake, err := t.Store.Awake()
	usage, usageErr := t.Store.Usage(time.Now())
	if err := cmp.Or(err, usageErr, t.Store.DropHalfAdmitted()); err != nil {
		return nil, err
	}
	if len(usage) > 0 {
		t.today.add(time.Now(), usage[0].Tokens.Total)
	}
	spawned := make(chan *actor.PID)
	s.actors.Root.Send(s.root, spawnTenant{t, spawned})
	t.pid, s.tenants[name] = <-spawned, t
	for _, id := range awake {
		t.route(id, newRequest(s.ctx, func(*sessionActor, *request) {}))
	}
	return t, nil
}

func (t *Tenant) learnSecrets(secrets []string) {
	t.secretsMu.Lock()
	defer t.secretsMu.Unlock()
	t.secrets.Store(t.secrets.Load().With(secrets...))
}

// Secrets masks the credentials that the tenant's sessions are known to hold.
func (t *Tenant) Secrets() *redact.Redactor { return t.secrets.Load() }

// Settings returns the tenant's present settings.
func (t *Tenant) Settings() Settings { return *t.settings.Load() }

// Dir is the folder that holds the tenant's sessions' folders.
func (t *Tenant) Dir() string { return t.system.tenantDir(t.Store.Name) }

// Done is closed when the runtime has closed, or the tenant is being deleted.
func (t *Tenant) Done() <-chan struct{} { return t.ctx.Done() }

// Err returns ErrClosed once Done is.
func (t *Tenant) Err() error {
	if t.ctx.Err() != nil {
		return agent.ErrClosed
	}
	return nil
}

// HomeIn returns the CLI's part of a session's folder. The rest is kept apart,
// out of the reach of links that the agent makes there.
func HomeIn(folder string) autohand.Home { return autohand.Home{Dir: filepath.Join(folder, "cli")} }

// Folder returns the path of a session's folder.
func (t *Tenant) Folder(name string) string { return filepath.Join(t.Dir(), "sessions", name) }

// Mark returns the mark of the processes that work in a session's folder.
func (t *Tenant) Mark(folder string) string { return markPrefix(t.system.config.Dir) + folder }

// NewFolder names a folder for a session.
func NewFolder() string { return strings.ToLower(rand.Text()[:16]) }

var entropy = &ulid.LockedMonotonicReader{MonotonicReader: ulid.Monotonic(rand.Reader, 0)}

// NewID returns an ID that sorts after the earlier ones with its prefix.
func NewID(prefix string) string {
	return prefix + strings.ToLower(ulid.MustNew(ulid.Now(), entropy).String())
}

// request is a command for a session actor. It is answered exactly once.
type request struct {
	ctx    context.Context
	run    func(*sessionActor, *request)
	answer chan error
	// create is the state of a session that does not exist yet.
	create *session.State
}

func newRequest(ctx context.Context, run func(*sessionActor, *request)) *request {
	return &request{ctx: ctx, run: run, answer: make(chan error, 1)}
}

func (r *request) reply(err error) {
	select {
	case r.answer <- err:
	default:
	}
}

func (t *Tenant) route(id string, r *request) { t.system.actors.Root.Send(t.pid, routed{id, r}) }

// ask waits for a request's answer. If ctx ends first, the request may still
// take effect.
func (t *Tenant) ask(id string, r *request) error {
	if err := cmp.Or(t.system.store.Err(), t.Err()); err != nil {
		return err
	}
	t.route(id, r)
	select {
	case err := <-r.answer:
		return err
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	case <-t.Done():
		return agent.ErrClosed
	}
}

// Do gives a session an input, and returns once the outcome is committed, and in
// a cluster, is in a checkpoint.
func (t *Tenant) Do(ctx context.Context, id string, input session.Input) error {
	plan := func(*session.State) (session.Input, error) { return input, nil }
	switch input.(type) {
	case session.Hold, session.Claim:
		return t.plan(ctx, id, plan) // these last no longer than the node does
	}
	return t.Plan(ctx, id, plan)
}

// Plan is Do with an input that depends on the session's state. The plan runs
// in the session's actor, so it must be quick, and must not change the state.
func (t *Tenant) Plan(ctx context.Context, id string, plan func(*session.State) (session.Input, error)) error {
	return t.acknowledge(ctx, id, t.plan(ctx, id, plan), Custodian.Secure)
}

func (t *Tenant) plan(ctx context.Context, id string, plan func(*session.State) (session.Input, error)) error {
	return t.ask(id, newRequest(ctx, func(a *sessionActor, r *request) {
		if input, err := plan(a.state); err != nil || input == nil {
			a.commit(session.Result{Err: err}, r.reply)
		} else {
			a.apply(input, r.reply)
		}
	}))
}

// Create commits a new session, which has no process yet. Enlist it next.
func (t *Tenant) Create(state *session.State, input session.Create) error {
	state.Info.Node = t.system.node.Name
	r := newRequest(t.system.ctx, func(a *sessionActor, r *request) { a.apply(input, r.reply) })
	r.create = state
	return t.ask(state.Info.ID, r)
}

// Enlist makes a new session known to the cluster, if there is one.
func (t *Tenant) Enlist(ctx context.Context, id string) error {
	return t.acknowledge(ctx, id, nil, Custodian.Enlist)
}

// Prompt queues a prompt, or finds the turn that its key made before.
func (t *Tenant) Prompt(ctx context.Context, id string, prompt session.Prompt) (agent.TurnID, error) {
	release, err := t.reservePrompt(ctx, id, prompt.Prompt.Key)
	if err != nil {
		return 0, err
	}
	turn := new(agent.TurnID)
	err = t.ask(id, newRequest(ctx, func(a *sessionActor, r *request) { a.prompt(prompt, turn, r.reply) }))
	release()
	if err := t.acknowledge(ctx, id, err, Custodian.Secure); err != nil {
		return 0, err
	}
	return *turn, nil
}

// Delete removes a stopped session's folder and records.
func (t *Tenant) Delete(ctx context.Context, id string) error {
	return t.ask(id, newRequest(ctx, (*sessionActor).delete))
}
