package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// load is clients that prompt, approve and follow their sessions through any node.
type load struct {
	user
	cluster *testbed.Cluster
	workers []*worker
	// avoid is a node that a load balancer would have taken out.
	avoid      atomic.Pointer[testbed.Node]
	stopping   atomic.Bool
	unanswered atomic.Int64
	stop       func()
}

// worker is one session's client, and all that it was told.
type worker struct {
	*load
	id    string
	turns atomic.Int64

	prompts   map[agent.TurnID]agent.Prompt
	decisions map[string]string // approval → reason
	// seen is the journal as it was followed, and rewinds how often that began again.
	seen    []agent.Event
	rewinds int
}

func startLoad(u user, c *testbed.Cluster, sessions int) *load {
	l := &load{user: u, cluster: c}
	following, stopFollowing := context.WithCancel(u.ctx)
	var prompting, followers sync.WaitGroup
	for i := range sessions {
		info := u.start(c.Nodes[i%3].Client, api.NewSession{Recovery: agent.Recovery{MaxContinues: 100}})
		w := &worker{load: l, id: info.ID, prompts: map[agent.TurnID]agent.Prompt{}, decisions: map[string]string{}}
		l.workers = append(l.workers, w)
		prompting.Go(w.work)
		followers.Go(func() { w.follow(following, client.Stream{}) })
	}
	l.stop = sync.OnceFunc(func() {
		l.stopping.Store(true)
		prompting.Wait()
		stopFollowing()
		followers.Wait()
	})
	return l
}

func (l *load) any() *client.Client {
	for {
		if node := l.cluster.Nodes[rand.N(3)]; node != l.avoid.Load() {
			return node.Client
		}
	}
}

func (l *load) busiest() *testbed.Node {
	return slices.MaxFunc(l.cluster.Nodes, func(a, b *testbed.Node) int { return len(a.Agents()) - len(b.Agents()) })
}

func (l *load) awaitProgress() {
	l.Helper()
	var goals []int64
	for _, w := range l.workers {
		goals = append(goals, w.turns.Load()+2)
	}
	for i, w := range l.workers {
		l.until(w.id+" has done two more turns", func() bool { return w.turns.Load() >= goals[i] || l.Failed() })
	}
	require.False(l, l.Failed())
}

func passing(err error) bool {
	return slices.ContainsFunc([]error{client.ErrUnreachable, agent.ErrUnavailable, agent.ErrClosed, context.DeadlineExceeded}, func(e error) bool { return errors.Is(err, e) })
}

// insist repeats a call through other nodes until it is answered.
func insist[T any](w *worker, call func(context.Context, *client.Client) (T, error)) (result T, err error) {
	_ = testbed.Await(w.ctx, "it is answered", func() (bool, error) {
		ctx, cancel := context.WithTimeout(w.ctx, 2*time.Second)
		defer cancel()
		if result, err = call(ctx, w.any()); passing(err) {
			w.unanswered.Add(1)
		}
		return !passing(err), nil
	})
	return result, err
}

func command(key string) string { return "echo " + key + " >> log" }

func (w *worker) work() {
	for n := 0; !w.stopping.Load() && !w.Failed(); n++ {
		key := fmt.Sprintf("%s-%d.", w.id, n)
		prompt := agent.Prompt{Key: key, Text: "Task " + key + agenttest.Script("think 20ms", "run "+command(key), "think 20ms", "say Logged.")}
		turn, err := insist(w, func(ctx context.Context, c *client.Client) (agent.TurnInfo, error) {
			return c.Session(w.id).Send(ctx, prompt)
		})
		if !assert.NoError(w, err) {
			return
		}
		assert.NotContains(w, w.prompts, turn.ID, "two prompts were given one number")
		w.prompts[turn.ID] = prompt
		assert.NoError(w, testbed.Await(w.ctx, "the turn ends", func() (bool, error) { return w.attend(turn.ID) }))
		w.turns.Add(1)
	}
}

// attend approves what is pending, and reports whether the turn is over.
func (w *worker) attend(id agent.TurnID) (bool, error) {
	page, err := insist(w, func(ctx context.Context, c *client.Client) (agent.Page[agent.Approval], error) {
		return c.Approvals(ctx, agent.ApprovalFilter{Session: w.id})
	})
	for _, approval := range page.Items {
		answer := api.Answer{Action: agent.Allow, Reason: "for " + approval.ID}
		_, err := insist(w, func(ctx context.Context, c *client.Client) (agent.Approval, error) {
			return c.Decide(ctx, approval.ID, answer)
		})
		if err == nil {
			w.decisions[approval.ID] = answer.Reason
		} else if !errors.Is(err, agent.ErrNotFound) { // a question may be lost with its node, and is asked again
			return false, err
		}
	}
	turn, turnErr := insist(w, func(ctx context.Context, c *client.Client) (agent.TurnInfo, error) {
		return c.Session(w.id).Turn(id).Info(ctx)
	})
	return turn.Status.Done(), errors.Join(err, turnErr)
}

func (w *worker) follow(ctx context.Context, from client.Stream) {
	for poll := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-poll {
		if from.After = (agent.Cursor{}); len(w.seen) > 0 {
			from.After = w.seen[len(w.seen)-1].Cursor
		}
		var ended error
		leg, cancel := context.WithTimeout(ctx, 2*time.Second)
		for event, err := range w.any().Session(w.id).Events(leg, from) {
			if ended = err; err == nil {
				w.seen = append(w.seen, event)
			}
		}
		switch cancel(); {
		case errors.Is(ended, agent.ErrCursorExpired):
			w.seen, w.rewinds = nil, w.rewinds+1
		case ended == nil || ctx.Err() != nil || !assert.True(w, passing(ended), "%v", ended):
			return
		}
	}
}

// check compares what the client was told with the session, and with what the
// simulators say that they did.
func (w *worker) check(prompted map[string]bool, ran, totals map[string]int) {
	c := w.any()
	w.follow(w.ctx, client.Stream{NoFollow: true})
	journal, log := w.journal(c, w.id, agent.Cursor{}), Read(w.info(c, w.id).Workspace, "log")
	require.Len(w, w.seen, len(journal))
	for i, event := range journal {
		followed := w.seen[i]
		require.EqualValues(w, i+1, followed.Seq)
		require.True(w, event.Time.Equal(followed.Time) && event.Kind == followed.Kind, "event %d of %s was replaced without a word", i+1, w.id)
		require.JSONEq(w, string(event.Data), string(followed.Data))
	}
	allowed, audited := map[string]int{}, map[string]int{}
	for record, err := range client.All(func(p agent.Paging) (agent.Page[agent.AuditRecord], error) {
		return c.Audit(w.ctx, agent.AuditFilter{Session: w.id, Paging: p})
	}) {
		require.NoError(w, err)
		if record.Kind == agent.AuditDecision {
			audited[record.Approval]++
		}
	}
	for id, reason := range w.decisions {
		approval, err := c.Approval(w.ctx, id)
		require.NoError(w, err, "an acknowledged decision")
		require.NotNil(w, approval.Decision)
		assert.Equal(w, reason, approval.Decision.Reason)
		assert.Equal(w, 1, audited[id], id)
		allowed[approval.Call.Command]++
	}
	unknown := map[string]bool{}
	for _, interruption := range payloads[agent.TurnInterrupted](journal) {
		totals["interruptions"]++
		for _, tool := range interruption.UnknownTools {
			unknown[tool.Summary] = true
			totals["unknown tools"]++
		}
	}
	for id, prompt := range w.prompts {
		turn, line := Must(c.Session(w.id).Turn(id).Info(w.ctx)), command(prompt.Key)
		assert.Equal(w, agent.TurnStatusCompleted, turn.Status, "turn %d of %s: %v", id, w.id, turn.Fault)
		assert.True(w, prompted[prompt.Text], "no CLI was given %s", prompt.Key)
		assert.LessOrEqual(w, ran[line], allowed[line], "%s ran more often than it was allowed", line)
		if !unknown[line] {
			assert.Equal(w, []int{1, 1}, []int{ran[line], strings.Count(log, prompt.Key)}, "runs of %s, and its lines in the workspace", line)
		}
	}
	assert.Len(w, payloads[agent.TurnQueued](journal), len(w.prompts), "a repeated request made no second turn")
	for _, move := range payloads[agent.SessionMoved](journal) {
		totals[string(move.Cause)]++
	}
	totals["prompts"] += len(w.prompts)
	totals["decisions"] += len(w.decisions)
	totals["expired cursors"] += w.rewinds
}
