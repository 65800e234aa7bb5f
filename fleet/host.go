package fleet

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/store"
)

// Each run has profiles of its own. No later runtime has them, so none can start
// a CLI for a session that the run left behind.
const profilePrefix = "fleet-"

// keptDir has a link to the workspace of each session that is to outlast its trial.
const keptDir = "kept"

// host and session are all that a run asks of the runtime.
type host struct {
	rt          *runtime.Runtime
	dir, prefix string
	// abandoned are the sessions that a killed run had left at work.
	abandoned []agent.SessionInfo
}

// openHost takes the CLI of each variant.
func openHost(ctx context.Context, config runtime.Config, clis map[string]agent.CLI) (h *host, err error) {
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, fmt.Errorf("%w data directory: %w", agent.ErrInvalid, err)
	}
	h = &host{dir: realPath(config.Dir), prefix: profilePrefix + strings.ToLower(rand.Text()[:12]) + "-"}
	if h.abandoned, err = findAbandoned(config.Dir); err != nil {
		return nil, err
	}
	config.Profiles = map[string]agent.CLI{}
	for variant, cli := range clis {
		config.CLI, config.Profiles[h.prefix+variant] = cli, cli
	}
	if h.rt, err = runtime.Open(ctx, config); err != nil {
		return nil, err
	}
	if err := h.sweep(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("remove the sessions of an earlier run: %w", err), h.close())
	}
	return h, nil
}

func (h *host) close() error { return h.rt.Close() }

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
func (h *host) sweep(ctx context.Context) error {
	for filter := (agent.SessionFilter{}); ; {
		page, err := h.rt.List(ctx, filter)
		if err != nil {
			return err
		}
		for _, info := range page.Items {
			if _, err := os.Lstat(filepath.Join(h.dir, keptDir, info.ID)); err == nil || !strings.HasPrefix(info.Spec.Profile, profilePrefix) {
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

// keep spares a session from later sweeps.
func (h *host) keep(info agent.SessionInfo) error {
	dir := filepath.Join(h.dir, keptDir)
	return errors.Join(os.MkdirAll(dir, 0o700), os.Symlink(info.Workspace, filepath.Join(dir, info.ID)), syncFolders(dir))
}

func asFleet(ctx context.Context) context.Context { return runtime.WithCaller(ctx, "fleet") }

// probe starts a variant's CLI once.
func (h *host) probe(ctx context.Context, variant string) error {
	s, err := h.rt.Start(asFleet(ctx), agent.Spec{Name: "start-up check", Profile: h.prefix + variant, Recovery: agent.Recovery{MaxRestarts: 2}})
	if err != nil {
		return err
	}
	return s.Discard(context.WithoutCancel(ctx))
}

func (h *host) create(ctx context.Context, variant string, spec agent.Spec) (*session, error) {
	spec.Profile = h.prefix + variant
	s, err := h.rt.Create(asFleet(ctx), spec)
	if err != nil {
		return nil, err
	}
	return &session{s}, nil
}

func (h *host) decide(ctx context.Context, approval string, decision agent.Decision) error {
	_, err := h.rt.Approvals().Decide(asFleet(ctx), approval, decision)
	return err
}

type session struct{ s *runtime.Session }

func (s *session) info(ctx context.Context) (agent.SessionInfo, error) { return s.s.Info(ctx) }
func (s *session) follow(ctx context.Context) runtime.Events           { return s.s.Events(ctx) }
func (s *session) journal(ctx context.Context) runtime.Events {
	return s.s.Events(ctx, runtime.NoFollow())
}
func (s *session) rebase(ctx context.Context) error             { return s.s.Workspace().Rebase(ctx) }
func (s *session) diff(ctx context.Context) (agent.Diff, error) { return s.s.Workspace().Diff(ctx) }
func (s *session) stop(ctx context.Context) error               { return s.s.Stop(asFleet(ctx)) }
func (s *session) discard(ctx context.Context) error            { return s.s.Discard(asFleet(ctx)) }

func (s *session) exec(ctx context.Context, command agent.Exec) (agent.ExecResult, error) {
	return s.s.Workspace().Exec(asFleet(ctx), command)
}

func (s *session) send(ctx context.Context, prompt agent.Prompt) error {
	_, err := s.s.Send(asFleet(ctx), prompt)
	return err
}

func (s *session) startRun(ctx context.Context, run agent.Automode) error {
	_, err := s.s.Automode().Start(asFleet(ctx), run)
	return err
}
