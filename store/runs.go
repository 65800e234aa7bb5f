package store

import (
	"fmt"

	"github.com/drover-runtime/drover/agent"
)

// Run returns an auto-mode run as last committed.
func (t *Tenant) Run(session, id string) (agent.RunInfo, error) {
	return get[agent.RunInfo](t, runsBucket, named(session, id), fmt.Sprintf("run %q in session %q", id, session))
}

// Runs lists a session's runs, oldest first.
func (t *Tenant) Runs(session string, paging agent.Paging) (agent.Page[agent.RunInfo], error) {
	return listing[agent.RunInfo]{records: runsBucket, prefix: prefix(session)}.page(t, paging)
}

// Iterations lists a run's log, in order.
func (t *Tenant) Iterations(session, run string, paging agent.Paging) (agent.Page[agent.Iteration], error) {
	return listing[agent.Iteration]{records: iterationsBucket, prefix: prefix(string(named(session, run)))}.page(t, paging)
}
