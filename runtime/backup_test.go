package runtime_test

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/archive"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

const anySize = 1 << 40

func backUp(r *Rig) []byte {
	var backup bytes.Buffer
	assert.Empty(r.T, Must(r.Backup(r.Ctx, &backup)).Notes)
	return backup.Bytes()
}

// moveTo restores a backup at a new path, and reopens the rig there.
func moveTo(r *Rig, backup []byte) runtime.Summary {
	r.Config.Dir = r.Folder()
	summary := Must(runtime.Restore(r.Ctx, bytes.NewReader(backup), r.Config.Dir, anySize))
	r.Reopen()
	return summary
}

func TestABackupOfLiveSessionsGoesOnAtAnotherPath(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		outside := r.Folder("private", "not for the backup")
		idle, asking := r.Agent(agent.Spec{Policy: Unrestricted}), r.Agent(agent.Spec{})
		idle.Run("run echo before > notes; ln -s "+outside+" link", "say the word is marmalade")
		turn := asking.Begin("Go on.", "run echo once >> log", "say finished")
		approval, original, shared := asking.Pending(), idle.Info().Workspace, Must(r.Latest(r.Ctx))
		// As it is while a CLI starts.
		Write(filepath.Join(idle.Saved(), "../.."), "config.json", "not for the backup")
		backup := backUp(r)
		idle.Run("run echo after >> notes")
		lost := Must(r.Latest(r.Ctx))
		assert.Empty(t, Must(r.Verify(r.Ctx)).Problems)

		unpacked := r.Folder()
		require.NoError(t, archive.Extract(r.Ctx, bytes.NewReader(backup), unpacked, anySize))
		assert.Equal(t, []string{"backup.json", "drover.db", "tenants"}, Must(fs.Glob(os.DirFS(unpacked), "*")))
		assert.Empty(t, FilesHolding(unpacked, "not for the backup"))

		assert.Equal(t, runtime.Summary{Sessions: 2}, moveTo(r, backup))
		assert.Equal(t, outside, Must(os.Readlink(idle.Info().Workspace+"/link")))
		assert.Contains(t, idle.Run("run echo restored >> notes; pwd", "echo"), r.Config.Dir)
		assert.True(t, r.LastRequest().Holds("marmalade"))
		assert.Equal(t, "before\nrestored\n", idle.File("notes"))
		assert.Equal(t, "before\nafter\n", Read(original, "notes"))

		assert.Equal(t, approval.ID, asking.Decide(agent.Decision{Action: agent.Allow}).ID)
		assert.NotEqual(t, approval.ID, asking.Decide(agent.Decision{Action: agent.Allow}).ID, "the first was about another folder")
		assert.Equal(t, "finished", asking.Finish(turn).Output)
		assert.Equal(t, "once\n", asking.File("log"))
		assert.NotZero(t, Must(oldest(r.Events(r.Ctx, runtime.After(shared)))))
		_, err := oldest(r.Events(r.Ctx, runtime.After(lost)))
		assert.ErrorIs(t, err, agent.ErrCursorExpired)
	}, keptFor(time.Minute))
}

func TestRestoredWorktrees(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	repo := r.Repository("kept", "kept\n")
	a := r.Agent(agent.Spec{Workspace: repo, Isolation: agent.Worktree, Policy: Unrestricted})
	a.Run("write new work")
	backup, first, before := backUp(r), r.Config.Dir, a.Info()
	patch := func() string { return Must(a.Session().Workspace().Diff(r.Ctx)).Patch }
	want := patch()
	require.Contains(t, want, "+work")

	assert.Contains(t, strings.Join(moveTo(r, backup).Notes, ""), "the original is still in use")
	assert.Equal(t, want, patch())
	assert.Empty(t, a.Info().Branch)
	a.Run("say it works")
	require.NoError(t, a.Session().Discard(r.Ctx))
	assert.Equal(t, before.Branch, Git(before.Workspace, "branch", "--show-current"), "the original is as it was")

	require.NoError(t, os.RemoveAll(first))
	assert.Empty(t, moveTo(r, backup).Notes)
	assert.Contains(t, Git(repo, "worktree", "list"), a.Info().Workspace)
	assert.Contains(t, a.Run("run git status --short --branch", "echo"), before.Branch)
	assert.Equal(t, want, patch())

	require.NoError(t, os.RemoveAll(repo))
	assert.Contains(t, strings.Join(moveTo(r, backup).Notes, ""), "no longer lists it")
	assert.Contains(t, a.Run("read new", "echo"), "work")
}

func TestAStalledBackupHoldsNothingUp(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a, doomed := r.Agent(agent.Spec{}), r.Agent(agent.Spec{})
	from, to := io.Pipe()
	go func() {
		_, err := r.Backup(r.Ctx, to)
		to.CloseWithError(err)
	}()
	head := make([]byte, 1)
	Must(io.ReadFull(from, head))

	a.Run("flood 2000 2000")
	require.NoError(t, doomed.Session().Discard(r.Ctx))
	assert.Equal(t, runtime.Summary{Sessions: 1}, moveTo(r, append(head, Must(io.ReadAll(from))...)))
	_, err := r.Get(r.Ctx, doomed.ID)
	assert.ErrorIs(t, err, agent.ErrNotFound, "it was deleted before its folder was read")
	assert.Equal(t, "attached", a.Run("say attached"), "its conversation is ahead of its record")
}

func TestRestoreRefusesWhatIsNotABackup(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	r.Agent(agent.Spec{})
	backup, outside := backUp(r), r.Folder()
	relinked := func(pattern string) func(string) {
		return func(dir string) {
			path := Must(filepath.Glob(filepath.Join(dir, pattern)))[0]
			require.NoError(t, os.RemoveAll(path))
			require.NoError(t, os.Symlink(outside, path))
		}
	}
	for want, edit := range map[string]func(dir string){
		"no sound backup.json": func(dir string) { Write(dir, "backup.json", "{}") },
		"has no drover.db":     func(dir string) { Write(dir, "drover.db", "") },
		"cannot be read":       func(dir string) { Write(dir, "drover.db", "text") },
		`drover.db" is a link`: relinked("drover.db"),
		`default" is a link`:   relinked("tenants/default"),
		`work" is a link`:      relinked("tenants/*/sessions/*/work"),
	} {
		var edited bytes.Buffer
		unpacked, into, w := r.Folder(), r.Folder(), archive.NewWriter(r.Ctx, &edited)
		require.NoError(t, archive.Extract(r.Ctx, bytes.NewReader(backup), unpacked, anySize))
		edit(unpacked)
		require.NoError(t, w.Tree(".", unpacked, nil))
		require.NoError(t, w.Close())
		_, err := runtime.Restore(r.Ctx, &edited, into, anySize)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, Must(os.ReadDir(into)), want)
	}
	assert.Empty(t, Must(os.ReadDir(outside)))
}

func TestEditsUnderReviewLandInTheRestoredWorkspace(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Agent(agent.Spec{ReviewChanges: true, Policy: Unrestricted})
	original := a.Info().Workspace
	a.Begin("Go on.", "write "+original+"/new reviewed")
	a.Pending()
	moveTo(r, backUp(r))
	a.Decide(agent.Decision{Action: agent.Allow})
	Nth[agent.ApprovalDelivered](a, 1)
	assert.Equal(t, "reviewed", a.File("new"))
	assert.NoFileExists(t, original+"/new")
}

func TestKeptAgentsDoNotNoticeACompaction(t *testing.T) {
	t.Parallel()
	r := Simulated(t, kept(t))
	a := r.Agent(agent.Spec{})
	turn := a.Begin("Go on.", "run true", "say finished")
	a.Pending()
	require.NoError(t, r.Detach())
	_, _, err := runtime.Compact(r.Ctx, r.Config.Dir)
	require.NoError(t, err)
	r.Reopen()
	a.Decide(agent.Decision{Action: agent.Allow})
	assert.Equal(t, "finished", a.Finish(turn).Output)
	assertUnnoticed(t, a)
}
