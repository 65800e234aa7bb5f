package fleet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/store"
)

// findAbandoned returns the sessions that a killed run left at work. It looks
// before a runtime is opened, since that would take up another program's
// sessions with the fleet's CLI.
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

func (r *runner) stopAbandoned(ctx context.Context, sessions []agent.SessionInfo) error {
	for _, info := range sessions {
		s, err := r.rt.Get(ctx, info.ID)
		if err == nil {
			err = s.Stop(ctx)
		}
		if err != nil {
			return fmt.Errorf("stop session %s of an earlier run: %w", info.ID, err)
		}
		if r.OnAbandoned != nil {
			r.OnAbandoned(info)
		}
	}
	return nil
}
