package runtime_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

// oldest returns the first event of a stream, or the zero one.
func oldest(events runtime.Events) (agent.Event, error) {
	for event, err := range events {
		return event, err
	}
	return agent.Event{}, nil
}

func TestRetentionKeepsWhatAWaitingTurnNeeds(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{})
	done := a.Finish(a.Begin("Go on.", "say old"))
	waiting := a.Begin("Go on.", "run echo once >> log", "say finished")
	approval, first := a.Pending(), Must(oldest(r.Events(r.Ctx)))
	r.Config.Retention = runtime.Retention{EventAge: time.Nanosecond, EventBytes: 1, AuditAge: time.Nanosecond}
	r.Reopen()
	r.Until("the audit log is trimmed, which comes last", func() bool { return len(a.Audit(agent.AuditPolicy)) == 0 })

	for _, events := range []runtime.Events{r.Events(r.Ctx, runtime.After(first.Cursor)), a.Session().Events(r.Ctx, runtime.After(first.Cursor))} {
		_, err := oldest(events)
		assert.ErrorIs(t, err, agent.ErrCursorExpired)
	}
	for _, events := range []runtime.Events{r.Events(r.Ctx), a.Session().Events(r.Ctx), a.Session().Turn(waiting).Events(r.Ctx)} {
		assert.Equal(t, agent.TurnQueued{}.Kind(), Must(oldest(events)).Kind)
	}
	assert.Zero(t, Must(oldest(a.Session().Turn(done.ID).Events(r.Ctx))))
	assert.Equal(t, done, a.Finish(done.ID))
	assert.Equal(t, approval.ID, a.Decide(agent.Decision{Action: agent.Allow}).ID)
	assert.Equal(t, "finished", a.Finish(waiting).Output)
	assert.Empty(t, Must(r.Verify(r.Ctx)).Problems)

	_, err := runtime.Open(r.Ctx, runtime.Config{Dir: r.Folder(), Retention: runtime.Retention{AuditAge: -1}})
	require.ErrorIs(t, err, agent.ErrInvalid)
}
