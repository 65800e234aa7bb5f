package runtime_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func skillText(name, body string) string {
	return "---\nname: " + name + "\ndescription: A skill for tests\n---\n" + body + "\n"
}

// uses reports whether mentioning a skill gives the model its body.
func uses(r *Rig, a *Agent, skill, body string) bool {
	a.Finish(a.Begin("Use $" + skill + " now."))
	return r.LastRequest().Holds(body)
}

func TestSkillsAreInstalledByNameOrPath(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		Must(r.Library().Put(r.Ctx, skillText("release", "Check the marmalade.")))
		a := r.Agent(agent.Spec{Skills: []string{"release"}})
		assert.True(t, uses(r, a, "release", "Check the marmalade."))

		asSaved := "\uFEFF---\r\nname: triage\r\ndescription: Saved on Windows\r\n---\r\nSort the quince.\r\n"
		assert.Equal(t, "triage", Must(a.Session().Skills().Install(r.Ctx, r.Folder("SKILL.md", asSaved, "scripts/run", "true"))).Name)
		assert.True(t, uses(r, a, "triage", "Sort the quince."))
		assert.Equal(t, "true", Read(a.Saved(), "../../skills/triage/scripts/run"))
		assert.Len(t, Must(a.Session().Skills().List(r.Ctx)), 2)

		for reference, code := range map[string]agent.Code{
			"missing-skill-name": agent.ErrNotFound, "..": agent.ErrInvalid, r.Folder(): agent.ErrNotFound, r.Folder("SKILL.md", "no front matter"): agent.ErrInvalid,
		} {
			_, err := r.Create(r.Ctx, agent.Spec{Skills: []string{reference}})
			require.ErrorIs(t, err, code, reference)
		}
	})
}

func TestGeneratedSkillIsPrivateUntilItIsShared(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		skills := a.Session().Skills()
		_, err := skills.Generate(r.Ctx, "everywhere")
		require.ErrorIs(t, err, agent.ErrInvalid)
		_, err = skills.Generate(r.Ctx, agent.SkillScopeUser)
		require.ErrorIs(t, err, agent.ErrRejected, "the model gave no skill")

		r.Model.AnswerSideCalls(func(agenttest.Request) string {
			return `{"name": "jam", "description": "Makes jam", "body": "Boil the marmalade.", "allowedTools": []}`
		})
		skill := Must(skills.Generate(r.Ctx, agent.SkillScopeUser))
		assert.Contains(t, skill.Content, "Boil the marmalade.")
		assert.Contains(t, All[agent.LearnProgress](a), agent.LearnProgress{Status: "generating"})
		assert.True(t, uses(r, a, "jam", "Boil the marmalade."))
		assert.Equal(t, []agent.SkillUpdate{{Name: "jam", Status: "unchanged"}}, Must(skills.Update(r.Ctx)))
		assert.True(t, a.Info().Tokens.Incomplete)

		_, err = r.Create(r.Ctx, agent.Spec{Skills: []string{"jam"}})
		require.ErrorIs(t, err, agent.ErrNotFound)
		Must(r.Library().Put(r.Ctx, skill.Content))
		assert.True(t, uses(r, r.Agent(agent.Spec{Skills: []string{"jam"}}), "jam", "Boil the marmalade."))

		Must(skills.Generate(r.Ctx, agent.SkillScopeProject))
		assert.Contains(t, a.File(".autohand/skills/jam/SKILL.md"), "Boil")
	})
}

func TestPromptsWaitBehindASlowCallEvenIfItsCallerLeaves(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{})
		reached, release := make(chan struct{}), make(chan struct{})
		arrive := sync.OnceFunc(func() { close(reached) })
		r.Model.AnswerSideCalls(func(agenttest.Request) string {
			arrive()
			<-release
			return `{"projectSummary": "A test", "audit": [], "recommendations": [{"slug": "jam", "score": 90, "reason": "It fits"}], "gapAnalysis": null}`
		})
		ctx, leave := context.WithCancel(r.Ctx)
		go func() { <-reached; leave() }()
		_, err := a.Session().Skills().Recommend(ctx, false)
		require.ErrorIs(t, err, context.Canceled)
		turn := a.Begin("Waiting.")
		assert.Equal(t, 1, a.Info().Queued)
		close(release)
		a.Finish(turn)
		assert.Zero(t, a.Info().Restarts)

		advice := Must(a.Session().Skills().Recommend(r.Ctx, true))
		assert.Equal(t, "A test", advice.ProjectSummary)
		assert.Equal(t, []agent.SkillRecommendation{{Slug: "jam", Score: 90, Reason: "It fits"}}, advice.Recommendations)
	})
}
