package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/store"
)

// Each run has profiles of its own. No later runtime has them, so none can start
// a CLI for a session that the run left behind.
const profilePrefix = "fleet-"

// localHost runs sessions in a runtime of the run's own.
type localHost struct {
	*runner
	rt     *runtime.Runtime
	prefix string
	// abandoned are the sessions that a killed run had left at work.
	abandoned []agent.SessionInfo
}

func openLocal(ctx context.Context, r *runner) (_ host, err error) {
	h := &localHost{runner: r, prefix: profilePrefix + strings.ToLower(rand.Text()[:12]) + "-"}
	if h.abandoned, err = findAbandoned(r.dir); err != nil {
		return nil, err
	}
	config, variants := r.fleet.confine(r.Runtime), r.fleet.variants()
	config.Profiles = map[string]agent.CLI{}
	for _, variant := range variants {
		config.CLI = r.fleet.cli(&variant)
		config.Profiles[h.prefix+variant.Name] = config.CLI
	}
	if parallel := r.plan.Parallel; len(r.plan.cells)*r.fleet.repeats() > parallel {
		// The next trials' CLIs start while these run.
		config.WarmPool = cmp.Or(config.WarmPool, (parallel+len(variants)-1)/len(variants))
	}
	if h.rt, err = runtime.Open(ctx, config); err != nil {
		return nil, err
	}
	if err := h.sweep(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("remove the sessions of an earlier run: %w", err), h.close())
	}
	return h, nil
}

func (h *localHost) close() error { return h.rt.Close() }

// findAbandoned looks before a runtime is opened, since that would take up
// another program's sessions with the fleet's CLI.
func findAbandoned(dir string) (sessions []agent.SessionInfo, err error) {
	db, err := store.Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	tenant := db.Tenant(runtime.DefaultTenant)
	awake, err := tenant.Awake()
	if err != nil {
		return nil, err
	}
	for _, id := range awake {
		info, err := tenant.Session(id)
		if err != nil {
			return nil, err
		}
		if !strings.HasPrefix(info.Spec.Profile, profilePrefix) {
			return nil, agent.Errorf(agent.ErrConflict, "%s holds the unfinished session %s, which no fleet started; use another data directory", dir, id)
		}
		sessions = append(sessions, info)
	}
	return sessions, nil
}

// sweep discards the sessions that earlier runs left and did not mean to keep.
func (h *localHost) sweep(ctx context.Context) error {
	for filter := (agent.SessionFilter{}); ; {
		page, err := h.rt.List(ctx, filter)
		if err != nil {
			return err
		}
		for _, info := range page.Items {
			if h.isKept(info.ID) || !strings.HasPrefix(info.Spec.Profile, profilePrefix) {
				continue
			}
			s, err := h.rt.Get(ctx, info.ID)
			if err == nil {
				err = s.Discard(ctx)
			}
			if err != nil {
				return err
			}
		}
		if filter.After = page.Next; page.Next == "" {
			return nil
		}
	}
}

func asFleet(ctx context.Context) context.Context { return runtime.WithCaller(ctx, "fleet") }

// probe starts a variant's CLI once.
func (h *localHost) probe(ctx context.Context, variant string) error {
	spec := probeSpec
	spec.Profile = h.prefix + variant
	s, err := h.rt.Start(asFleet(ctx), spec)
	if err != nil {
		return err
	}
	return s.Discard(context.WithoutCancel(ctx))
}

func (h *localHost) create(ctx context.Context, variant *Variant, spec agent.Spec) (session, error) {
	if spec.Profile = h.prefix + variant.Name; spec.Revision != "" && spec.Isolation == agent.Copy {
		if err := os.MkdirAll(h.exports, 0o700); err != nil {
			return nil, err
		}
		dir, err := os.MkdirTemp(h.exports, "")
		if err != nil {
			return nil, err
		}
		defer func() { _ = workspace.RemoveAll(dir) }() // the run's end tries again
		if spec.Workspace, err = export(ctx, sourceOf(spec, spec.Revision), dir); err != nil {
			return nil, err
		}
		spec.Revision = ""
	}
	s, err := h.rt.Create(asFleet(ctx), spec)
	if err != nil {
		return nil, err
	}
	return localSession{s}, nil
}

func (h *localHost) decide(ctx context.Context, approval string, decision agent.Decision) error {
	_, err := h.rt.Approvals().Decide(asFleet(ctx), approval, decision)
	return err
}

type localSession struct{ s *runtime.Session }

func (localSession) root(info agent.SessionInfo) string                    { return info.Workspace }
func (s localSession) info(ctx context.Context) (agent.SessionInfo, error) { return s.s.Info(ctx) }
func (s localSession) follow(ctx context.Context) runtime.Events           { return s.s.Events(ctx) }
func (s localSession) journal(ctx context.Context) runtime.Events {
	return s.s.Events(ctx, runtime.NoFollow())
}
func (s localSession) rebase(ctx context.Context) error             { return s.s.Workspace().Rebase(ctx) }
func (s localSession) diff(ctx context.Context) (agent.Diff, error) { return s.s.Workspace().Diff(ctx) }
func (s localSession) stop(ctx context.Context) error               { return s.s.Stop(asFleet(ctx)) }
func (s localSession) discard(ctx context.Context) error            { return s.s.Discard(asFleet(ctx)) }

func (s localSession) exec(ctx context.Context, command agent.Exec, timeout time.Duration) (agent.ExecResult, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errOverdue(timeout))
	defer cancel()
	return s.s.Workspace().Exec(asFleet(ctx), command)
}

// A cancelled call may still queue the turn, whose tokens would go uncounted.
func lasting(ctx context.Context) context.Context { return asFleet(context.WithoutCancel(ctx)) }

func (s localSession) send(ctx context.Context, prompt agent.Prompt) error {
	_, err := s.s.Send(lasting(ctx), prompt)
	return err
}

func (s localSession) startRun(ctx context.Context, run agent.Automode) error {
	_, err := s.s.Automode().Start(lasting(ctx), run)
	return err
}
