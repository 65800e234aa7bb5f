package runtime_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/agent/autohand"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestLongLineIsDeliveredAndOverlongOneFailsItsTurn(t *testing.T) {
	t.Parallel()
	a := Simulated(t).Agent(agent.Spec{})
	a.Run(fmt.Sprint("huge ", 20<<20))
	assert.Equal(t, 20<<20, len(Nth[agent.MessageDelta](a, 1).Delta))
	_, err := a.Outcome(a.Begin("Too much.", fmt.Sprint("huge ", autohand.MaxLine+1), "hold"))
	require.ErrorIs(t, err, agent.ErrLineTooLong)
	assert.Equal(t, "fine", a.Run("say fine"))
}

func TestStrayOutputDoesNotEndTheSession(t *testing.T) {
	t.Parallel()
	a := Simulated(t).Agent(agent.Spec{})
	delta := func(text string) string {
		return `{"jsonrpc":"2.0","method":"autohand.messageUpdate","params":{"delta":"` + text + `"}}`
	}
	stray := strings.Join([]string{
		"", "  ", "a log line", "\uFEFF" + delta("marked"), delta("crlf") + "\r", "[" + delta("one") + "," + delta("two") + "]", delta(`\ud83d`),
		`{"jsonrpc":"2.0","method":"autohand.novel","params":{"camelCase":1}}`,
		`{"jsonrpc":"2.0","id":"nobody","result":{}}`, `{"jsonrpc":"2.0","id":null,"error":{"code":1,"message":"stray"}}`, "",
	}, "\n")
	assert.Equal(t, "fine", a.Run("raw "+strconv.Quote(stray), "say fine"))
	var deltas []string
	for _, d := range All[agent.MessageDelta](a) {
		deltas = append(deltas, d.Delta)
	}
	assert.Equal(t, []string{"marked", "crlf", "one", "two", "\uFFFD", "fine"}, deltas)
	assert.Equal(t, []agent.Unknown{{Method: "autohand.novel", Params: []byte(`{"camelCase":1}`)}}, All[agent.Unknown](a))
	assert.Contains(t, All[agent.Noise](a), agent.Noise{Text: "a log line"})
	assert.Zero(t, a.Info().Restarts)
}

func TestStuckReaderLosesNothingAndHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	const count = 50_000
	r := Simulated(t)
	a, next := r.Agent(agent.Spec{}), 0
	turn := a.Begin("Flood.", fmt.Sprint("flood ", count, " 100"), "flood 1000000000 100")
	for event, err := range a.Session().Turn(turn).Events(r.Ctx) {
		delta, ok := Must(event, err).Payload().(agent.MessageDelta)
		if ok && next == 0 {
			// This reader stands still while all of this happens.
			Nth[agent.MessageDelta](a, count+1)
			assert.Equal(t, "other", r.Agent(agent.Spec{}).Run("say other"))
			require.NoError(t, a.Session().Abort(r.Ctx))
			assert.Equal(t, agent.TurnStatusAborted, Must(a.Outcome(turn)).Status)
		}
		if ok {
			require.True(t, strings.HasPrefix(delta.Delta, strconv.Itoa(next)+" "), "event %d is %q", next, delta.Delta)
			if next++; next == count {
				break
			}
		}
	}
	assert.Equal(t, count, next)
}

func TestCrashRecordHoldsStatusAndEndOfStderr(t *testing.T) {
	t.Parallel()
	a := Simulated(t).Agent(agent.Spec{})
	a.Run(fmt.Sprint("stderr ", 10<<20))
	exit := Nth[agent.ProcessExited](a, 1)
	assert.Equal(t, "exit status 1", exit.Status)
	assert.ErrorIs(t, exit.Fault, agent.ErrCrashed)
	assert.True(t, strings.HasSuffix(exit.Stderr, "last words\n"))
	assert.LessOrEqual(t, len(exit.Stderr), 8<<10)
}

func TestOrphanHoldingStdoutIsEnded(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{})
	a.Run("orphan")
	require.Len(t, r.Processes(), 2)
	a.Run("crash")
	assert.Equal(t, []int{a.Info().PID}, r.Processes())
}

func TestStallIsFoundAndRecoveredFrom(t *testing.T) {
	t.Parallel()
	for fault, limits := range map[string]agent.Recovery{
		"hang":   {StallTimeout: time.Second},
		"freeze": {SilenceTimeout: time.Second},
		"deaf":   {StallTimeout: time.Second},
	} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			a := Simulated(t).Agent(agent.Spec{Recovery: limits})
			assert.Equal(t, "recovered", a.Run(fault, "say recovered"))
			assert.ErrorIs(t, Nth[agent.ProcessExited](a, 1).Fault, agent.ErrStalled)
			assert.True(t, Nth[agent.ProcessReady](a, 2).Attached)
		})
	}
}

func TestModelThatNeverAnswersIsAStall(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Recovery: agent.Recovery{StallTimeout: 3 * time.Second}})
		assert.Equal(t, "recovered", a.Run("hold", "say recovered"))
		assert.ErrorIs(t, Nth[agent.ProcessExited](a, 1).Fault, agent.ErrStalled)
	})
}

func TestWaitingForADecisionIsNoStall(t *testing.T) {
	t.Parallel()
	a := Simulated(t).Agent(agent.Spec{
		Policy:   agent.Policy{ApprovalTimeout: 2 * time.Second},
		Recovery: agent.Recovery{StallTimeout: time.Second, SilenceTimeout: time.Second},
	})
	a.Run("run touch made")
	assert.Zero(t, a.Info().Restarts)
	assert.NoFileExists(t, a.Info().Workspace+"/made")
	assert.Equal(t, "approval_timeout", a.Audit(agent.AuditDecision)[0].Rule)
}

func TestToolStartedWithoutADecisionEndsTheProcess(t *testing.T) {
	t.Parallel()
	a := Simulated(t).Agent(unrestricted)
	_, err := a.Outcome(a.Begin("Go on.", "ungoverned"))
	require.ErrorIs(t, err, agent.ErrUngoverned)
}

func TestStartThatKeepsFailingSpendsTheBudget(t *testing.T) {
	t.Parallel()
	for quirk, said := range map[agenttest.Quirk]string{agenttest.CrashAtStart: "simulated crash", agenttest.NeverReady: "not ready within"} {
		r := Simulated(t, Quirk(quirk), func(c *runtime.Config) {
			if quirk == agenttest.NeverReady {
				c.StartTimeout = 50 * time.Millisecond
			}
		})
		_, err := r.Start(r.Ctx, agent.Spec{Recovery: agent.Recovery{MaxRestarts: 2, Backoff: time.Millisecond}})
		require.ErrorIs(t, err, agent.ErrRestartBudget)
		assert.ErrorContains(t, err, said)
	}
}
