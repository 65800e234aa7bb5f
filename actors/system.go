// Package actors runs each session as an actor, under a tenant actor, under a
// root. A session actor feeds its state machine, commits what comes out, and
// only then performs the effects. Programs use package runtime instead.
package actors

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/toolserver"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/store"
	"github.com/drover-runtime/drover/supervisor"
)

// Config is the runtime's, with every default filled in.
type Config struct {
	Dir            string
	Log            *slog.Logger
	StartSlots     int
	StartTimeout   time.Duration
	HoldTimeout    time.Duration
	Deciders       map[string]func(context.Context, agent.Approval) (agent.Decision, error)
	DeciderTimeout time.Duration
	Secrets        []string
	KeepFor        time.Duration
	WarmPool       int
	MaxLive        int
	IdleTimeout    time.Duration
	// Confinement is added to what each tree needs. It is nil if trees are not confined.
	Confinement    *supervisor.Confinement
	StopConditions map[string]func(context.Context, agent.Step) (bool, error)
	Invoker        func(context.Context, agent.MCPInvoked) (string, error)
	Tools          map[string]toolserver.Tool
	// Custodian is nil outside a cluster.
	Custodian Custodian
}

// System is the actors of one data directory.
type System struct {
	config  Config
	node    Node
	store   *store.Store
	actors  *actor.ActorSystem
	root    *actor.PID
	starts  *fairSlots
	folders folderClaims
	live    liveTable
	tools   *toolserver.Server

	// ctx ends when what is still running has to be killed.
	ctx    context.Context
	cancel context.CancelFunc
	// work counts the goroutines that Close waits for.
	work workGroup

	mu      sync.Mutex
	tenants map[string]*Tenant
	closing bool
	leaving atomic.Bool
}

// Start opens the store and ends what an earlier host left running.
func Start(config Config) (*System, error) {
	db, err := store.Open(config.Dir, config.Log)
	if err != nil {
		return nil, err
	}
	s := &System{config: config, store: db, starts: newFairSlots(config.StartSlots), tenants: map[string]*Tenant{}}
	if config.Custodian != nil {
		s.node = config.Custodian.Node()
		db.KeepUnsent()
	}
	if err := autohand.WriteShims(s.shims()); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	// CLIs from before the directory joined a cluster would not end with its lease.
	_, unfenced := os.Stat(s.node.Fence)
	s.sweep(config.Custodian == nil || unfenced == nil)
	s.live.limit = config.MaxLive
	s.tools = toolserver.New(config.Tools)
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.actors = actor.NewActorSystem(
		// Its own log would print the payloads of dead letters.
		actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }),
		actor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
	s.root = s.actors.Root.Spawn(actor.PropsFromFunc(receiveAsRoot, actor.WithSupervisor(always(actor.ResumeDirective))))
	return s, nil
}

// always is a supervision strategy that touches only the child that failed.
func always(directive actor.Directive) actor.SupervisorStrategy {
	const intensity = 1000 // a session's own restart budget runs out long before
	return actor.NewOneForOneStrategy(intensity, time.Second, func(any) actor.Directive { return directive })
}

type spawnTenant struct {
	tenant  *Tenant
	spawned chan *actor.PID
}

func receiveAsRoot(ctx actor.Context) {
	if message, ok := ctx.Message().(spawnTenant); ok {
		router := &tenantActor{tenant: message.tenant, children: map[string]*child{}, sessions: map[string]string{}, sealed: map[string][]chan struct{}{}}
		message.spawned <- ctx.Spawn(actor.PropsFromFunc(router.receive, actor.WithSupervisor(always(actor.RestartDirective))))
	}
}

func (s *System) shims() string { return filepath.Join(s.config.Dir, "shims") }

func markPrefix(dataDir string) string {
	sum := sha256.Sum256([]byte(dataDir))
	return hex.EncodeToString(sum[:8]) + "/"
}

// OwnedBy matches the marks of the processes that belong to a data directory,
// given as a real, absolute path.
func OwnedBy(dataDir string) func(mark string) bool {
	prefix := markPrefix(dataDir)
	return func(mark string) bool { return strings.HasPrefix(mark, prefix) }
}

// Store returns the system's store.
func (s *System) Store() *store.Store { return s.store }

// Close commits the sessions' last state and closes the store. It ends every
// process, or with leave, only those that cannot outlive the host.
func (s *System) Close(leave bool) error {
	s.mu.Lock()
	s.closing = true
	s.leaving.Store(leave)
	var settled []<-chan struct{}
	for _, tenant := range s.tenants {
		settled = append(settled, tenant.shutDown())
	}
	s.mu.Unlock()

	// Orderly shutdown needs commits, so do not count on it.
	patience := 10 * session.Grace
	if s.store.Err() != nil {
		patience = time.Second
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for _, done := range settled {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	s.cancel()
	if entries, _ := os.ReadDir(s.keepers()); !leave && len(entries) > 0 {
		s.sweep(false) // those of tenants that were never taken up
	}
	stopErr := s.actors.Root.StopFuture(s.root).Wait()
	s.tools.Close()
	closeErr := s.store.Close()
	s.work.wait()
	s.actors.Shutdown()
	return errors.Join(stopErr, closeErr)
}

// DeleteTenant ends a tenant's processes, and then removes its folder and its
// records. It may be repeated.
func (s *System) DeleteTenant(ctx context.Context, name string) error {
	s.mu.Lock()
	t := s.tenants[name]
	s.mu.Unlock()
	if t != nil {
		select {
		case <-t.shutDown():
			t.cancel()
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	dir := s.tenantDir(name)
	folders, _ := os.ReadDir(filepath.Join(dir, "sessions"))
	for _, folder := range folders {
		if _, err := os.Stat(s.arriving(name, folder.Name())); err == nil {
			continue // what it says of a repository is not to be believed
		}
		if err := (workspace.Made{Folder: filepath.Join(dir, "sessions", folder.Name())}).Remove(ctx); err != nil {
			return err
		}
	}
	if err := workspace.RemoveAll(dir); err != nil {
		return err
	}
	if err := s.store.Tenant(name).Delete(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tenants[name] == t {
		delete(s.tenants, name)
	}
	return nil
}

func (s *System) tenantDir(name string) string { return filepath.Join(s.config.Dir, "tenants", name) }

// workGroup is a WaitGroup that may be added to while it is waited for.
type workGroup struct {
	mu      sync.Mutex
	running int
	drained chan struct{}
}

func (g *workGroup) run(work func()) {
	g.mu.Lock()
	g.running++
	g.mu.Unlock()
	go func() {
		defer func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if g.running--; g.running == 0 && g.drained != nil {
				close(g.drained)
				g.drained = nil
			}
		}()
		work()
	}()
}

func (g *workGroup) wait() {
	drained := make(chan struct{})
	g.mu.Lock()
	g.drained = drained
	g.mu.Unlock()
	g.run(func() {})
	<-drained
}
