//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/failpoint"
)

func TestMain(m *testing.M) {
	serveIfHost()
	goleak.VerifyTestMain(m)
}

func runPlan(t *testing.T, p plan) *findings {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	found, err := run(ctx, p, t.TempDir(), io.Discard)
	require.NoError(t, err, "seed %d", p.seed)
	t.Logf("seed %d: %s", p.seed, found.summary())
	return found
}

func broken(found *findings) (promises []promise) {
	for _, b := range found.check() {
		promises = append(promises, b.promise)
	}
	return promises
}

func TestPromisesHoldUnderKills(t *testing.T) {
	t.Parallel()
	found := runPlan(t, plan{seed: 1, sessions: 5, workers: 2, cliKills: 30, keeperKills: 3, hostKills: 4})
	assert.Empty(t, found.check())
	assert.GreaterOrEqual(t, found.clis, int64(30))
	assert.GreaterOrEqual(t, found.keepers, int64(3))
	assert.EqualValues(t, 4, found.hosts)
}

func TestPromisesHoldAtEachFailpoint(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds a program")
	}
	t.Parallel()
	p := plan{seed: 2, sessions: 3, workers: 1, cliKills: 1, program: filepath.Join(t.TempDir(), "host")}
	output, err := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-tags", "failpoints", "-o", p.program, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	for _, point := range failpoint.Points() {
		times := 2
		if point == failpoint.BeforeCommit || point == failpoint.AfterCommit {
			times = 8 // commits are of many kinds
		}
		for nth := range times {
			p.failpoints = append(p.failpoints, fmt.Sprint(point, ":", nth+1))
		}
	}
	found := runPlan(t, p)
	assert.Empty(t, found.check())
	assert.EqualValues(t, len(p.failpoints), found.hosts)
}

func TestChecksCatchAHostThatBreaksAPromise(t *testing.T) {
	t.Parallel()
	for flaw, want := range map[defect]promise{dropsPrompts: durable, allowsAnything: governed, leavesProcesses: contained} {
		t.Run(string(flaw), func(t *testing.T) {
			assert.Contains(t, broken(runPlan(t, plan{seed: 3, sessions: 3, workers: 1, cliKills: 1, defect: flaw})), want)
		})
	}
}

// at returns the place of the first event of a kind.
func at(e *evidence, payload agent.Payload) int {
	return slices.IndexFunc(e.Events, func(event agent.Event) bool { return event.Kind == payload.Kind() })
}

// rewrite changes the journal as a faulty host would have: with no gap in its
// numbers, and as it was delivered.
func rewrite(e *evidence, events []agent.Event) {
	for i := range events {
		events[i].Seq = uint64(i + 1)
	}
	e.Events, e.followed = events, nil
}

func without(e *evidence, payloads ...agent.Payload) {
	rewrite(e, slices.DeleteFunc(e.Events, func(event agent.Event) bool {
		return slices.ContainsFunc(payloads, func(p agent.Payload) bool { return p.Kind() == event.Kind })
	}))
}

func alsoDid(e *evidence, entry agenttest.Entry) {
	e.lives = append(e.lives, &life{deeds: []agenttest.Entry{entry}})
}

func TestChecksCatchEachKindOfBreach(t *testing.T) {
	t.Parallel()
	var sound *evidence
	for seed := uint64(0); sound == nil || len(sound.decisions) == 0 || len(sound.deeds(agenttest.Ran)) == 0; seed++ {
		sound = runPlan(t, plan{seed: seed, sessions: 1, workers: 1, cliKills: 4}).sessions[0]
	}
	require.Empty(t, (&findings{sessions: []*evidence{sound}}).check())
	last := sound.lives[len(sound.lives)-1]
	for want, spoil := range map[string]func(*evidence){
		"has the number":       func(e *evidence) { e.Events[3].Seq++ },
		"that was delivered":   func(e *evidence) { e.Events[0].Turn++ },
		"of its CLI, after":    func(e *evidence) { without(e, agent.MessageStarted{}) },
		"is notification 1 of": func(e *evidence) { rewrite(e, append(e.Events, e.Events[at(e, agent.AgentStarted{})])) },
		"notifications, and":   func(e *evidence) { e.lives[len(e.lives)-1] = &life{id: last.id, sent: last.sent + 2} },
		"attached":             func(e *evidence) { e.Info.SavedSession = "other" },
		"conversation blank":   func(e *evidence) { alsoDid(e, agenttest.Entry{Deed: agenttest.Prompted, Saved: "blank"}) },
		"is stored as \"\"":    func(e *evidence) { e.Approvals = nil },
		"is audited as":        func(e *evidence) { e.Audit = nil },
		"ended as":             func(e *evidence) { without(e, agent.TurnFinished{}) },
		"neither as ended nor": func(e *evidence) { without(e, agent.ToolEnded{}, agent.TurnInterrupted{}) },
		"neither ran nor":      func(e *evidence) { e.decisions = map[string]decided{"forgotten": {"echo", agent.Allow}} },
		"ran again":            func(e *evidence) { alsoDid(e, e.deeds(agenttest.Ran)[0]) },
		"on 0 decisions":       func(e *evidence) { alsoDid(e, agenttest.Entry{Deed: agenttest.Ran, Text: "rm"}) },
		"was sent again": func(e *evidence) {
			alsoDid(e, agenttest.Entry{Deed: agenttest.Prompted, Text: e.prompts[1], Repeated: true})
		},
		"nothing says so": func(e *evidence) {
			rewrite(e, append(e.Events, e.Events[at(e, agent.AgentTurnStarted{})], e.Events[at(e, agent.ProcessExited{})], e.Events[at(e, agent.AgentStarted{})]))
		},
		"beside its successor": func(e *evidence) { e.lives = append(e.lives, &life{overlapped: true}) },
		"was replaced":         func(e *evidence) { e.lives = append([]*life{{id: last.id, sent: last.sent}}, e.lives...) },
	} {
		e := *sound
		e.Events, e.lives = slices.Clone(e.Events), slices.Clone(e.lives)
		spoil(&e)
		assert.Contains(t, fmt.Sprint((&findings{sessions: []*evidence{&e}}).check()), want)
	}
}

func TestSoakTellsGrowthFromWarmingUp(t *testing.T) {
	var warming, leaking []Sample
	for i := range 40 {
		warming = append(warming, Sample{HeapKiB: min(i, 10) * 100, Goroutines: 50 + i%3})
		leaking = append(leaking, Sample{Descriptors: 50 + i})
	}
	var out strings.Builder
	require.NoError(t, judgeGrowth(warming, &out))
	assert.Contains(t, out.String(), "[500 1000 1000 1000]")
	assert.EqualError(t, judgeGrowth(leaking, &out), "descriptors grew from 65 to 85")
}
