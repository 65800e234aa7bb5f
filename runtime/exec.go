package runtime

import (
	"cmp"
	"context"

	"github.com/drover-runtime/drover/agent"
)

// Exec runs the caller's own shell command in the workspace, such as a set-up or
// a verifier, with the agent's environment and confinement.
// Policy is not asked. The command and
// all its descendants end with ctx. A non-zero status is no error.
func (w Workspace) Exec(ctx context.Context, command agent.Exec) (agent.ExecResult, error) {
	view, err := w.session.view(ctx)
	if err := cmp.Or(localOnly(ctx, true, "Exec"), err); err != nil {
		return agent.ExecResult{}, err
	}
	return w.session.tenant.actors.Exec(ctx, view, command)
}
