package runtime_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestTurnRunsToolsAndWritesThrough(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		id := a.Begin("Make a note.", "write note.txt hello", "run cat note.txt", "echo")
		var kinds []agent.Kind
		for event, err := range a.Session().Turn(id).Events(r.Ctx) {
			require.NoError(t, err)
			require.Equal(t, id, event.Turn)
			kinds = append(kinds, event.Kind)
		}
		assert.Equal(t, agent.TurnQueued{}.Kind(), kinds[0])
		assert.Equal(t, agent.TurnFinished{}.Kind(), kinds[len(kinds)-1])
		assert.Contains(t, a.Finish(id).Output, "hello", "the agent's own command sees its edit")
		assert.Equal(t, "hello", a.File("note.txt"))
		assert.Len(t, All[agent.ToolEnded](a), 2)
		assert.Empty(t, All[agent.Unknown](a))
		assert.Empty(t, All[agent.Noise](a))
	})
}

func TestPromptsQueueInOrder(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		var turns []agent.TurnID
		for i := range 4 {
			turns = append(turns, a.Begin("Count.", fmt.Sprint("say number ", i)))
		}
		for i, turn := range turns {
			assert.Equal(t, fmt.Sprint("number ", i), a.Finish(turn).Output)
		}
	})
}

func TestProviderFailuresFailTheTurn(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Recovery: agent.Recovery{RateLimitPatience: time.Nanosecond}})
		for status, code := range map[string]agent.Code{"401": agent.ErrProviderAuth, "429": agent.ErrRateLimited, "500": agent.ErrProvider} {
			info, err := a.Outcome(a.Begin("Try.", "fail "+status))
			require.ErrorIs(t, err, code)
			assert.Equal(t, agent.TurnStatusFailed, info.Status)
			assert.False(t, info.Tokens.Known())
		}
		assert.Equal(t, "fine", a.Run("say fine"))
		assert.Zero(t, a.Info().Restarts)
	})
}

func TestTokensAreEachTurnsOwn(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		tokens := func(steps ...string) agent.Tokens { return a.Finish(a.Begin("Go on.", steps...)).Tokens }
		oneCall := agent.Tokens{Input: 100, Output: 20, Total: 120}
		assert.Equal(t, oneCall, tokens("say one"))
		assert.Equal(t, oneCall, tokens("say two"))
		assert.Equal(t, oneCall.Plus(oneCall), tokens("run true"))
		a.Kill()
		assert.Equal(t, oneCall, tokens("say three"))
		assert.Equal(t, agent.Tokens{Input: 500, Output: 100, Total: 600}, a.Info().Tokens)
	})
}

func TestTurnThatNeverReachedTheModelFails(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		repo := r.Repository("main.go", "package main\n")
		Git(repo, "remote", "add", "origin", filepath.Join(repo, "missing"))
		a := r.Agent(agent.Spec{Workspace: repo, Policy: agent.Policy{AllowSetup: true}})
		_, err := a.Outcome(a.Begin("Fix the failing test"))
		require.ErrorIs(t, err, agent.ErrTurnNotRun)
		assert.Empty(t, r.Model.Requests())
	})
}

func TestAbortOvertakesTheQueue(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		held, dropped, kept := a.Begin("First.", "hold"), a.Begin("Never sent."), a.Begin("Last.", "say kept")
		r.Asked("First.")
		require.NoError(t, a.Session().Turn(dropped).Abort(r.Ctx))
		require.NoError(t, a.Session().Abort(r.Ctx))
		for _, turn := range []agent.TurnID{held, dropped} {
			assert.Equal(t, agent.TurnStatusAborted, Must(a.Outcome(turn)).Status)
		}
		assert.Equal(t, "kept", a.Finish(kept).Output)
		assert.False(t, r.LastRequest().Holds("Never sent."))
		assert.Len(t, All[agent.ProcessReady](a), 1)
	})
}

func TestAbortAtAnyMomentLeavesAWorkingSession(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		early := a.Begin("At once.", "hold")
		require.NoError(t, a.Session().Abort(r.Ctx))
		assert.Equal(t, agent.TurnStatusAborted, Must(a.Outcome(early)).Status)
		late := a.Begin("In a tool.", "run touch began; sleep 600")
		r.Until("the tool runs", func() bool { _, err := os.Stat(a.Info().Workspace + "/began"); return err == nil })
		require.NoError(t, a.Session().Abort(r.Ctx))
		assert.Equal(t, agent.TurnStatusAborted, Must(a.Outcome(late)).Status)
		assert.Equal(t, "fine", a.Run("say fine"))
		assert.Zero(t, a.Info().Restarts)
	})
}

func TestPromptCarriesFilesImagesAndSettings(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		png := Must(base64.StdEncoding.DecodeString("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="))
		a := r.Agent(agent.Spec{Workspace: r.Folder("plan.md", "the plan"), Model: "openai/gpt-4o", AppendSystemPrompt: "Answer in haiku."})
		turn := Must(a.Session().Send(r.Ctx, agent.Prompt{
			Text: "Look at this.", Files: []string{"plan.md"}, Images: []agent.Image{{Data: png, MIMEType: "image/png"}},
		}))
		a.Finish(turn.ID())
		request := r.LastRequest()
		assert.Equal(t, "openai/gpt-4o", request.Model)
		for _, text := range []string{"plan.md", "[image_url]", "Answer in haiku."} {
			assert.True(t, request.Holds(text), text)
		}
	})
}

func TestStreamedTextIsDelivered(t *testing.T) {
	t.Parallel()
	a := Simulated(t).Agent(agent.Spec{})
	assert.Equal(t, "whole", a.Run("stream in three parts", "say whole"))
	var text strings.Builder
	for _, delta := range All[agent.MessageDelta](a) {
		text.WriteString(delta.Delta)
	}
	assert.Equal(t, "in three partswhole", text.String())
	assert.Len(t, All[agent.ToolOutput](a), 3)
}

func TestIdempotencyKeyGivesOneTurn(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a, prompt := r.Agent(agent.Spec{}), agent.Prompt{Text: "Once.", Key: "k"}
	var senders sync.WaitGroup
	for range 16 {
		senders.Go(func() { assert.EqualValues(t, 1, Must(a.Session().Send(r.Ctx, prompt)).ID()) })
	}
	senders.Wait()
	a.Finish(1)
	r.Reopen()
	assert.EqualValues(t, 1, Must(a.Session().Send(r.Ctx, prompt)).ID())
	_, err := a.Session().Send(r.Ctx, agent.Prompt{Text: "Other.", Key: "k"})
	require.ErrorIs(t, err, agent.ErrConflict)
	assert.Len(t, r.Model.Requests(), 1)
}

func TestQueueIsBounded(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{QueueLimit: 2})
	a.Begin("Running.", "hold")
	a.Begin("One.")
	a.Begin("Two.")
	_, err := a.Session().Prompt(r.Ctx, "Three.")
	require.ErrorIs(t, err, agent.ErrQueueFull)
	_, err = a.Session().Prompt(r.Ctx, " \n")
	require.ErrorIs(t, err, agent.ErrInvalid)
	assert.Equal(t, 2, a.Info().Queued)
}

func TestStreamsResumeFromAnyCursor(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a, b := r.Agent(unrestricted), r.Agent(unrestricted)
	a.Run("run true")
	b.Run("flood 50 10")
	a.Run("say again")
	r.Reopen()
	collect := func(events runtime.Events) (all []agent.Event) {
		for event, err := range events {
			all = append(all, Must(event, err))
		}
		return all
	}
	for name, stream := range map[string]func(...runtime.EventOption) runtime.Events{
		"fleet":   func(o ...runtime.EventOption) runtime.Events { return r.Events(r.Ctx, o...) },
		"session": func(o ...runtime.EventOption) runtime.Events { return a.Session().Events(r.Ctx, o...) },
		"turn":    func(o ...runtime.EventOption) runtime.Events { return b.Session().Turn(1).Events(r.Ctx, o...) },
	} {
		all := collect(stream(runtime.NoFollow()))
		require.Greater(t, len(all), 20, name)
		for i, event := range all {
			rest := collect(stream(runtime.NoFollow(), runtime.After(Must(agent.ParseCursor(event.Cursor.String())))))
			require.Equal(t, all[i+1:], append([]agent.Event{}, rest...), name)
		}
	}
	for _, err := range a.Session().Events(r.Ctx, runtime.After(Must(b.Session().Latest(r.Ctx)))) {
		require.ErrorIs(t, err, agent.ErrCursorExpired)
	}
	assert.Empty(t, r.Processes(), "reading wakes nothing")
}
