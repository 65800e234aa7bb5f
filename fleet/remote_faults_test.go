package fleet_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/client"
)

// once fails if its setup, its agent's command or its verifier is run twice on the same files.
const once = `
defaults:
  prompt: Go
  workspace: repo
  isolation: copy
  retry_delay: 1ms
  policy: {allow_patterns: ["mkdir *"]}
  setup: mkdir set-up
  verify: test -d worked && mkdir judged
  simulate: [run touch refused, run mkdir worked, say <promise>DONE</promise>]
tasks:
- {id: a}
`

func TestEveryRequestIsRefusedOrLosesItsAnswer(t *testing.T) {
	for name, more := range map[string]string{"prompt": "", "automode": "automode: true"} {
		t.Run(name, func(t *testing.T) {
			s := simulatedSite(t)
			var turns atomic.Int32
			o := s.options()
			o.OnPlan = func(*fleet.Plan) {
				clear(s.seen)
				s.suffer(func(w http.ResponseWriter, r *http.Request, route string, nth int, server http.Handler) {
					switch streams := route == "GET events" || route == "POST exec"; {
					case nth == 1:
						refuse(w, http.StatusServiceUnavailable, agent.ErrUnavailable)
					case nth == 2 && streams:
						refuse(w, http.StatusTooManyRequests, agent.ErrQuota)
					case nth == 2:
						dropAnswer(r, server)
					default:
						server.ServeHTTP(w, r)
					}
				})
			}
			o.OnProgress = func(p fleet.Progress) {
				if _, queued := p.Event.(agent.TurnQueued); queued {
					turns.Add(1)
				}
			}
			result := simulate(t, load(t, strings.Replace(once, "id: a", "id: a, "+more, 1)), o)["a"]
			require.NoError(t, result.Err)
			assert.Equal(t, []int{1, 1, 1}, []int{result.Attempts, result.Denied, int(turns.Load())})
			assert.Equal(t, 1, strings.Count(Read(result.Artifacts, fleet.TranscriptFile), `"turn.queued"`))
			assert.Empty(t, s.sessions())
		})
	}
}

func TestCommandOfUnknownOutcomeIsNotRepeatedOnTheSameFiles(t *testing.T) {
	s := simulatedSite(t)
	s.suffer(func(w http.ResponseWriter, r *http.Request, route string, nth int, server http.Handler) {
		// After the start-up check: the first attempt's setup, and the second's verify.
		if route == "POST exec" && (nth == 2 || nth == 4) {
			dropAnswer(r, server)
		}
		server.ServeHTTP(w, r)
	})
	o := s.options()
	var faults []error
	o.OnProgress = func(p fleet.Progress) {
		if p.Fault != nil {
			faults = append(faults, p.Fault)
		}
	}
	result := simulate(t, load(t, once), o)["a"]
	assert.Equal(t, []any{fleet.OutcomeCompleted, 3}, []any{result.Outcome, result.Attempts})
	require.Len(t, faults, 2)
	assert.ErrorIs(t, faults[0], fleet.ErrSetupFailed)
	assert.ErrorIs(t, faults[1], client.ErrOutcomeUnknown)
	assert.Empty(t, s.sessions())
}

const expired = "event: problem\ndata: {\"status\":410,\"code\":\"cursor_expired\",\"detail\":\"replaced\"}\n\n"

func TestReplacedEventsAreReadAgainAndCountedOnce(t *testing.T) {
	s := simulatedSite(t)
	asked := make(chan struct{}, 3)
	s.suffer(func(w http.ResponseWriter, r *http.Request, route string, nth int, server http.Handler) {
		if nth > 1 || route != "GET events" && route != "GET journal" {
			server.ServeHTTP(w, r)
			return
		}
		// The journal up to the first denial, and then two events that the session never had.
		r.URL.RawQuery = "follow=false"
		var journal string
		s.Until("a question is asked", func() bool {
			past := httptest.NewRecorder()
			server.ServeHTTP(past, r)
			journal, _, _ = strings.Cut(past.Body.String(), "event: end")
			return strings.Contains(journal, "approval.requested")
		})
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = fmt.Fprint(w, journal)
		for i, lost := range []string{`"tool.decided","data":{"action":"deny"}`, `"approval.requested","data":{"approval":{"id":"apr_lost"}}`} {
			_, _ = fmt.Fprintf(w, "data: {\"seq\":%d,\"time\":\"2020-01-01T00:00:00Z\",\"kind\":%s}\n\n", strings.Count(journal, "\ndata: ")+i+1, lost)
		}
		_, _ = fmt.Fprint(w, expired)
	})
	o, requested := s.options(), map[string]int{}
	o.Approve = func(ctx context.Context, _ *fleet.Task, approval agent.Approval) (agent.Decision, error) {
		if approval.ID == "apr_lost" {
			<-ctx.Done()
		} else {
			asked <- struct{}{}
		}
		return agent.Decision{Action: agent.Deny}, nil
	}
	o.OnProgress = func(p fleet.Progress) {
		if e, ok := p.Event.(agent.ApprovalRequested); ok {
			requested[e.Approval.ID]++
		}
	}
	result := simulate(t, load(t, once), o)["a"]
	require.NoError(t, result.Err)
	assert.Equal(t, []int{1, 1, 1}, []int{result.Attempts, result.Denied, len(asked)})
	assert.Len(t, requested, 2)
	for id, times := range requested {
		assert.Equal(t, 1, times, id)
	}
	transcript := Read(result.Artifacts, fleet.TranscriptFile)
	assert.Equal(t, 1, strings.Count(transcript, `"turn.queued"`))
	assert.NotContains(t, transcript, "apr_lost")
}

func TestVerdictOnASessionThatWasRolledBackDoesNotCount(t *testing.T) {
	s := simulatedSite(t)
	var judged, rolledBack atomic.Bool
	s.suffer(func(w http.ResponseWriter, r *http.Request, route string, nth int, server http.Handler) {
		switch {
		case route == "POST exec" && nth == 3:
			judged.Store(true)
			assert.NoError(t, os.Remove(s.sessions()[0].Workspace+"/worked"))
		case judged.Load() && r.URL.Query().Has("after") && !rolledBack.Swap(true):
			refuse(w, http.StatusGone, agent.ErrCursorExpired)
			return
		}
		server.ServeHTTP(w, r)
	})
	result := simulate(t, load(t, once), s.options())["a"]
	assert.Equal(t, []any{fleet.OutcomeCompleted, 2}, []any{result.Outcome, result.Attempts})
}

func TestRunOutlastsARestartOfItsServer(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		s := serve(r, false)
		f, o := scripted(load(t, strings.Replace(once, "run touch refused", "run touch asked", 1)), r), s.options()
		f.CLI = agent.CLI{}
		restart := sync.OnceFunc(s.restart)
		o.Approve = func(context.Context, *fleet.Task, agent.Approval) (agent.Decision, error) {
			restart()
			return agent.Decision{Action: agent.Allow}, nil
		}
		result := Must(f.Run(s.Ctx, o))[0]
		require.NoError(t, result.Err)
		assert.Equal(t, 1, result.Attempts)
		assert.Contains(t, Read(result.Artifacts, fleet.TranscriptFile), `"attached":true`)
		assert.Empty(t, s.sessions())
	}, mayExec)
}

func TestLostServerEndsTheRunAndTheNextRemovesOnlyItsSessions(t *testing.T) {
	s := simulatedSite(t)
	f, o := load(t, "parallel: 1\ndefaults: {prompt: Go}\ntasks: [{id: a, simulate: [run touch a]}, {id: b}]"), s.options()
	o.Server.Patience = time.Millisecond
	o.Approve = func(context.Context, *fleet.Task, agent.Approval) (agent.Decision, error) {
		s.suffer(func(http.ResponseWriter, *http.Request, string, int, http.Handler) { panic(http.ErrAbortHandler) })
		return agent.Decision{Action: agent.Deny}, nil
	}
	results, err := f.Simulated().Run(s.Ctx, o)
	assert.ErrorContains(t, err, "may be left on the server")
	assert.ErrorIs(t, results[0].Err, client.ErrUnreachable)
	assert.Equal(t, []fleet.Outcome{fleet.OutcomeError, fleet.OutcomeCancelled}, []fleet.Outcome{results[0].Outcome, results[1].Outcome})

	s.suffer(nil)
	left := s.sessions()[0]
	namesake := Must(s.Create(s.Ctx, agent.Spec{Name: left.Spec.Name})).ID()
	copied := s.options()
	require.NoError(t, os.CopyFS(copied.Runtime.Dir, os.DirFS(o.Runtime.Dir)))
	simulate(t, f, copied)
	assert.Len(t, s.sessions(), 2)

	var abandoned []string
	o.Approve, o.RerunErrors, o.OnAbandoned = nil, true, func(info agent.SessionInfo) { abandoned = append(abandoned, info.ID) }
	assert.Equal(t, fleet.OutcomeCompleted, simulate(t, f, o)["a"].Outcome)
	assert.Equal(t, []string{left.ID}, abandoned)
	require.Len(t, s.sessions(), 1)
	assert.Equal(t, namesake, s.sessions()[0].ID)
}

func TestTrialNamesItsNodeAndIsNotChargedForAMove(t *testing.T) {
	s := simulatedSite(t)
	s.suffer(func(w http.ResponseWriter, r *http.Request, route string, nth int, server http.Handler) {
		switch {
		case route == "GET events" && nth == 1:
			w.Header().Set("Content-Type", "text/event-stream")
			_, _ = fmt.Fprint(w, `data: {"seq":1,"time":"2020-01-01T00:00:00Z","kind":"process.ready","data":{}}`+"\n\n",
				`data: {"seq":2,"time":"2020-01-01T01:00:00Z","kind":"session.moved","data":{}}`+"\n\n", expired)
		case strings.HasPrefix(route, "GET ses_"):
			answer := httptest.NewRecorder()
			server.ServeHTTP(answer, r)
			_, _ = fmt.Fprint(w, strings.Replace(answer.Body.String(), "{", `{"node":"north",`, 1))
		default:
			server.ServeHTTP(w, r)
		}
	})
	result := simulate(t, load(t, "tasks: [{id: a, prompt: Go, timeout: 1s, simulate: [think 1100ms]}]"), s.options())["a"]
	assert.Equal(t, []any{fleet.OutcomeCompleted, "north"}, []any{result.Outcome, result.Node})
}
