package actors

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/store"
)

// Check checks a data directory's store, and that each session has the
// conversation and the workspace that its record names.
func Check(ctx context.Context, source *store.Reader, dir string) (store.Report, error) {
	report, err := source.Check(ctx, dir)
	if err != nil || report.Sessions == 0 {
		return report, err
	}
	type suspect struct {
		tenant, session string
		problem         error
	}
	var suspects []suspect
	err = source.Sessions(func(tenant string, record store.Record, err error) error {
		if err == nil { // else it is in the report already
			if problem := checkFolder(dir, tenant, record); problem != nil {
				suspects = append(suspects, suspect{tenant, record.Info.ID, problem})
			}
		}
		return context.Cause(ctx)
	})
	for _, each := range suspects {
		// It may have been deleted meanwhile.
		if has, _ := source.Has(each.tenant, each.session); has {
			report.Problem("tenant %s: session %s: %v", each.tenant, each.session, each.problem)
		}
	}
	if errors.Is(err, agent.ErrDamaged) && len(report.Problems) > 0 {
		err = nil
	}
	return report, err
}

func checkFolder(dir, tenant string, record store.Record) error {
	state, err := session.Restore(record)
	if err != nil {
		return err
	}
	if id := state.Info.SavedSession; id != "" {
		shelf := HomeIn(filepath.Join(dir, folderOf(tenant, state))).Shelf()
		page, err := shelf.Messages(id, agent.Paging{Limit: 1})
		if err != nil {
			return err
		}
		if state.Saved.Messages > 0 && len(page.Items) == 0 {
			return agent.Errorf(agent.ErrAttach, "saved session %s has lost its messages", id)
		}
	}
	if _, err := os.Stat(state.Info.Workspace); err != nil && state.Info.Spec.OwnsWorkspace() {
		return agent.Errorf(agent.ErrBadWorkspace, "its workspace is missing: %v", err)
	}
	return nil
}
