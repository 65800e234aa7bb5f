package runtime_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func reviewed(r *Rig) *Agent {
	return r.Agent(agent.Spec{Workspace: r.Folder("old.txt", "old\n", "gone.txt", "gone\n"), ReviewChanges: true, Policy: Unrestricted})
}

var edits = []string{`write new.txt new\n`, `write old.txt changed\n`, `call delete_path {"path": "gone.txt"}`}

func TestReviewAppliesOnlyWhatIsSelected(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := reviewed(r)
		a.Finish(a.Begin("Edit.", edits...))
		next := a.Begin("Behind the batch.", "run cat old.txt", "echo")
		batch := a.Pending()
		require.Equal(t, agent.ApprovalChanges, batch.Kind)
		require.Len(t, batch.Changes, 3)
		assert.Equal(t, "--- a/old.txt\n+++ b/old.txt\n@@ -1 +1 @@\n-old\n+changed\n", batch.Changes[1].Diff)
		assert.Equal(t, "old\n", a.File("old.txt"))
		assert.Equal(t, 1, a.Info().Queued)

		for _, selected := range [][]string{{}, {"unknown"}} {
			_, err := r.Approvals().Decide(r.Ctx, batch.ID, agent.Decision{Action: agent.Allow, Selected: selected})
			require.ErrorIs(t, err, agent.ErrInvalid)
		}
		a.Decide(agent.Decision{Action: agent.Allow, Selected: []string{batch.Changes[1].ID}})
		assert.Contains(t, a.Finish(next).Output, "changed")
		assert.NoFileExists(t, a.Info().Workspace+"/new.txt")
		assert.Equal(t, "gone\n", a.File("gone.txt"))

		a.Run("write old.txt rejected")
		a.Decide(deny)
		a.Run("say nothing to review")
		assert.Equal(t, "changed\n", a.File("old.txt"))
	})
}

func TestStagedChangesSurviveCrashesAndReportConflicts(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := reviewed(r)
		turn := a.Begin("Edit.", append(edits[:3:3], "hold", "say finished")...)
		Nth[agent.ToolEnded](a, 3)
		a.Kill()
		a.Pending()
		r.Reopen()
		Write(a.Info().Workspace, "old.txt", "a person's edit\n")
		batch := a.Decide(allow)
		assert.Equal(t, []string{"old.txt"}, Nth[agent.ApprovalDelivered](a, 1).Conflicts)
		assert.Equal(t, "new\n", a.File("new.txt"))
		assert.Equal(t, "a person's edit\n", a.File("old.txt"))
		assert.NoFileExists(t, a.Info().Workspace+"/gone.txt")
		assert.Contains(t, Must(r.Approvals().Get(r.Ctx, batch.ID)).Changes[1].Conflict, "has changed")
		r.Asked("Your edit to old.txt was not applied.")
		require.NoError(t, a.Session().Abort(r.Ctx))
		Must(a.Outcome(turn))
	})
}
