package runtime_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/agent/autohand"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

// remembers reports whether the session's next model request holds the word.
func remembers(r *Rig, a *Agent, word string) bool {
	a.Run("say noted")
	return r.LastRequest().Holds(word)
}

func TestResetStaysResetAndReadingRedirectsNothing(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(unrestricted)
		a.Run("run echo marmalade")
		old, saved := a.Info().SavedSession, a.Session().Saved()
		require.NoError(t, saved.Reset(r.Ctx))
		assert.False(t, remembers(r, a, "marmalade"))
		a.Kill()
		assert.False(t, remembers(r, a, "marmalade"))

		newest := Must(saved.List(r.Ctx, agent.Paging{Limit: 1}))
		assert.True(t, newest.Items[0].Current)
		oldest := Must(saved.List(r.Ctx, agent.Paging{After: newest.Next}))
		require.Len(t, oldest.Items, 1)
		assert.Equal(t, oldest.Items[0], Must(saved.Get(r.Ctx, old)))
		assert.EqualValues(t, 240, oldest.Items[0].Tokens.Total)
		a.Run("say quince")
		first := Must(saved.Messages(r.Ctx, old, agent.Paging{Limit: 1}))
		rest := Must(saved.Messages(r.Ctx, old, agent.Paging{After: first.Next})).Items
		require.Len(t, rest, 3, "later turns are not written into what was read")
		assert.Equal(t, []string{"user", "assistant", "tool"}, []string{first.Items[0].Role, rest[0].Role, rest[1].Role})
		assert.Contains(t, rest[1].Content, "marmalade")
		assert.Len(t, Must(saved.Messages(r.Ctx, "", agent.Paging{})).Items, 6)

		require.NoError(t, saved.Attach(r.Ctx, old))
		assert.EqualValues(t, 120, a.Finish(a.Begin("Back again.")).Tokens.Total)
		assert.True(t, r.LastRequest().Holds("marmalade"))
		assert.False(t, r.LastRequest().Holds("quince"))
	})
}

func TestAttachFailsInTypedWaysAndKeepsTheConversation(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a, b := r.Agent(agent.Spec{}), r.Agent(agent.Spec{})
		a.Run("say damaged")
		damaged, folder := a.Info().SavedSession, a.Saved()
		require.NoError(t, a.Session().Saved().Reset(r.Ctx))
		a.Run("say marmalade")
		b.Run("say quince")
		Write(folder, "conversation.jsonl", "not JSON\n{}\n")
		theirs := b.Info().SavedSession
		for id, code := range map[string]agent.Code{
			theirs[:8]: agent.ErrInvalid, "../" + theirs: agent.ErrInvalid, autohand.NewSavedID(): agent.ErrNotFound,
			theirs: agent.ErrConflict, damaged: agent.ErrAttach,
		} {
			require.ErrorIs(t, a.Session().Saved().Attach(r.Ctx, id), code)
		}
		assert.True(t, remembers(r, a, "marmalade"))

		require.NoError(t, b.Session().Stop(r.Ctx))
		require.NoError(t, a.Session().Saved().Attach(r.Ctx, theirs))
		assert.True(t, remembers(r, a, "quince"))
		require.NoError(t, b.Session().Revive(r.Ctx))
		assert.NotEqual(t, theirs, b.Info().SavedSession, "one saved session never has two writers")

		a.Begin("Working.", "hold")
		require.ErrorIs(t, a.Session().Saved().Reset(r.Ctx), agent.ErrConflict)
	})
}

func TestAdoptionCopiesFromAnExistingHome(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		elsewhere := map[bool]func(*testing.T, ...Option) *Rig{false: Simulated, true: Real}[r.Real](t)
		person := elsewhere.Agent(agent.Spec{})
		person.Run("say marmalade")
		id, home := person.Info().SavedSession, filepath.Dir(filepath.Dir(person.Saved()))
		a := r.Agent(agent.Spec{})
		require.ErrorIs(t, a.Session().Saved().Adopt(r.Ctx, home, id), agent.ErrConflict)
		require.NoError(t, person.Session().Stop(r.Ctx))
		before := Read(person.Saved(), "conversation.jsonl")

		require.NoError(t, a.Session().Saved().Adopt(r.Ctx, home, id))
		assert.Equal(t, id, a.Info().SavedSession)
		assert.True(t, remembers(r, a, "marmalade"))
		assert.Equal(t, before, Read(person.Saved(), "conversation.jsonl"))
		again := r.Agent(agent.Spec{})
		require.NoError(t, again.Session().Saved().Adopt(r.Ctx, home, id))
		assert.NotEqual(t, id, again.Info().SavedSession)
	})
}

func TestForkGoesItsOwnWay(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		repo := r.Repository("README.md", "hello\n")
		specs := []agent.Spec{{Workspace: repo, Isolation: agent.Worktree}, {Workspace: repo, Isolation: agent.Copy}, {Workspace: repo}, {}}
		for _, spec := range specs[:map[bool]int{false: 4, true: 1}[r.Real]] {
			spec.Policy = Unrestricted
			a := r.Agent(spec)
			a.Run("write shared.txt marmalade")
			fork := r.Adopt(Must(a.Session().Fork(r.Ctx, "fork")))
			assert.Contains(t, fork.Run("write own.txt quince", "read shared.txt", "echo"), "marmalade")
			assert.True(t, r.LastRequest().Holds("write shared.txt"))
			assert.False(t, remembers(r, a, "quince"))
			assert.Empty(t, a.File("own.txt"))
			patch := Must(fork.Session().Workspace().Diff(r.Ctx)).Patch
			assert.Contains(t, patch, "+quince")
			assert.NotContains(t, patch, "README.md")
		}
	})
}

func TestHandoffBetweenSessionsWorksOnceAndLeavesNoToken(t *testing.T) {
	log := &logSink{}
	EachCLI(t, func(t *testing.T, r *Rig) {
		a, b := r.Agent(agent.Spec{}), r.Agent(agent.Spec{})
		a.Run("say marmalade")
		offer := Must(a.Session().Handoff().Create(r.Ctx))
		assert.Empty(t, FilesHolding(r.Config.Dir, offer.Token))
		r.Reopen()
		require.NoError(t, a.Session().Wake(r.Ctx))
		require.NoError(t, b.Session().Handoff().Attach(r.Ctx, offer.Token))
		assert.Equal(t, offer.SavedSession, b.Info().SavedSession)
		assert.True(t, remembers(r, b, "marmalade"))
		assert.False(t, remembers(r, a, "marmalade"))
		require.ErrorIs(t, a.Session().Handoff().Attach(r.Ctx, offer.Token), agent.ErrNotFound)
		require.ErrorIs(t, a.Session().Handoff().Attach(r.Ctx, "../token"), agent.ErrInvalid)

		Must(b.Session().Handoff().Create(r.Ctx))
		require.NoError(t, a.Session().Handoff().AttachLatest(r.Ctx))
		assert.True(t, remembers(r, a, "marmalade"))
		require.ErrorIs(t, b.Session().Handoff().AttachLatest(r.Ctx), agent.ErrNotFound)
		require.NoError(t, r.Close())
		assert.Empty(t, FilesHolding(r.Config.Dir, offer.Token))
		assert.NotContains(t, log.text.String(), offer.Token)
	}, log.install)
}

func TestHandoffGoesThroughTheUsersOwnHome(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a, home := r.Agent(agent.Spec{}), r.Folder()
		a.Run("say marmalade " + agenttest.ProviderKey)
		browser := runtime.Browser{Home: home}
		offer := Must(a.Session().Handoff().With(browser).Create(r.Ctx))
		assert.Equal(t, "https://autohand.ai/chrome/installed?handoff="+offer.Token, offer.URL)
		assert.Empty(t, FilesHolding(r.Config.Dir, offer.Token))
		assert.Empty(t, FilesHolding(home, agenttest.ProviderKey))
		if r.Real {
			// The extension has a CLI in that home take the token, and offers one back.
			cli := r.Plain(home)
			assert.Contains(t, cli.Call("browserHandoff.attach", fmt.Sprintf(`{"token": %q}`, offer.Token)), `"messageCount":2`)
			assert.Contains(t, cli.Call("browserHandoff.create", "{}"), offer.SavedSession)
		}
		b := r.Agent(agent.Spec{})
		require.NoError(t, b.Session().Handoff().With(browser).AttachLatest(r.Ctx))
		assert.True(t, remembers(r, b, "marmalade"))
		assert.Empty(t, Must(os.ReadDir(home+"/chrome/handoffs")))

		expired := Must(a.Session().Handoff().With(browser).Create(r.Ctx))
		Write(home, "chrome/handoffs/"+expired.Token+".json", fmt.Sprintf(`{"sessionId": %q, "expiresAt": "2020-01-01T00:00:00Z"}`, expired.SavedSession))
		require.ErrorIs(t, b.Session().Handoff().With(browser).Attach(r.Ctx, expired.Token), agent.ErrNotFound)
	})
}
