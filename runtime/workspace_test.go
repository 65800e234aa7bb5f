package runtime_test

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func TestDiffHoldsAllOfTheAgentsWorkAndNothingElse(t *testing.T) {
	for _, isolation := range []agent.Isolation{agent.Worktree, agent.Copy} {
		t.Run(string(isolation), func(t *testing.T) {
			EachCLI(t, func(t *testing.T, r *Rig) {
				repo := r.Repository("edited", "old\n", "deleted", "old\n", "swapped", "old\n", "dir/file", "old\n", ".gitignore", "build/\n")
				a := r.Agent(agent.Spec{Workspace: repo, Isolation: isolation, Policy: Unrestricted})
				a.Run(`write edited new\n`, "run git commit -qam Committed",
					`run rm -r deleted swapped dir; mkdir swapped build; touch swapped/inner build/out .autohand/x; ln -s /etc dir; printf '\0\1' > 'ü binary'`)
				s := a.Session()
				diff := Must(s.Workspace().Diff(r.Ctx))
				assert.NotRegexp(t, `\.autohand|build/out`, diff.Patch)
				assert.Empty(t, Git(repo, "status", "--porcelain", "--ignored"))

				require.ErrorIs(t, s.Delete(r.Ctx), agent.ErrUncollected)
				require.NoError(t, s.Workspace().Collected(r.Ctx, diff.Checkpoint))
				info := a.Info()
				require.NoError(t, s.Delete(r.Ctx))
				assert.NoDirExists(t, info.Workspace)
				assert.NotContains(t, Git(repo, "worktree", "list"), "\n")
				if isolation == agent.Worktree {
					assert.Equal(t, "Committed", Git(repo, "log", "-1", "--format=%s", info.Branch), "a branch with work stays")
				}

				Git(repo, "apply", r.Folder("patch", diff.Patch)+"/patch")
				assert.Equal(t, "new\n", Read(repo, "edited"))
				assert.Equal(t, "\x00\x01", Read(repo, "ü binary"))
				assert.Equal(t, "/etc", Must(os.Readlink(repo+"/dir")))
				assert.FileExists(t, repo+"/swapped/inner")
				assert.NoFileExists(t, repo+"/deleted")
			})
		})
	}
}

func TestWorktreesOfOneRepositoryAreMadeAtOnceAndLeaveNothing(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	repo := r.Repository("sub/file", "first")
	first := Git(repo, "rev-parse", "HEAD")
	Write(repo, "sub/file", "second")
	Git(repo, "commit", "-am", "Second")
	var sessions sync.WaitGroup
	for range 8 {
		sessions.Go(func() {
			s := Must(r.Create(r.Ctx, agent.Spec{Workspace: repo + "/sub", Isolation: agent.Worktree, Revision: first}))
			assert.Equal(t, "first", r.Adopt(s).File("file"))
			assert.NoError(t, s.Delete(r.Ctx))
		})
	}
	sessions.Wait()
	for _, spec := range []agent.Spec{{Workspace: repo, Revision: "--help"}, {Workspace: repo, Revision: "missing"}, {Workspace: r.Folder()}} {
		spec.Isolation = agent.Worktree
		_, err := r.Create(r.Ctx, spec)
		require.ErrorIs(t, err, agent.ErrBadWorkspace)
	}
	assert.Equal(t, "* main", Git(repo, "branch"))
	assert.Empty(t, Must(os.ReadDir(r.Config.Dir+"/tenants/default/sessions")))
}

func TestHostRunsNoneOfTheRepositorysCode(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	repo, outside := r.Repository("a.txt", "old", ".gitattributes", "* filter=trap diff=trap"), r.Folder()
	trap := "touch " + outside + "/ran; cat"
	for _, key := range []string{"core.fsmonitor", "filter.trap.clean", "filter.trap.smudge", "diff.trap.textconv"} {
		Git(repo, "config", key, trap)
	}
	Write(repo, ".git/hooks/post-checkout", "#!/bin/sh\n"+trap, ".git/hooks/reference-transaction", "#!/bin/sh\n"+trap)
	for _, isolation := range []agent.Isolation{agent.Worktree, agent.Copy} {
		a := r.Adopt(Must(r.Create(r.Ctx, agent.Spec{Workspace: repo, Isolation: isolation})))
		Write(a.Info().Workspace, "a.txt", "new", "nested/file", "")
		Git(a.Info().Workspace+"/nested", "init")
		Git(a.Info().Workspace+"/nested", "config", "core.fsmonitor", trap)
		diff := Must(a.Session().Workspace().Diff(r.Ctx))
		assert.Contains(t, diff.Patch, "+new")
		assert.Equal(t, []string{"nested"}, diff.Repositories)
		require.NoError(t, a.Session().Workspace().Collected(r.Ctx, diff.Checkpoint))
		require.ErrorIs(t, a.Session().Delete(r.Ctx), agent.ErrUncollected, "no patch holds the nested repository")
		require.NoError(t, a.Session().Discard(r.Ctx))
	}
	assert.Empty(t, Must(os.ReadDir(outside)))
}

func TestSessionsShareAFolderOnlyIfTold(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	dir := r.Folder("sub/file", "")
	first := r.Agent(agent.Spec{Workspace: dir})
	_, err := r.Start(r.Ctx, agent.Spec{Workspace: dir + "/sub"})
	require.ErrorIs(t, err, agent.ErrConflict)
	require.NoError(t, r.Agent(agent.Spec{Workspace: dir, Isolation: agent.Shared}).Session().Delete(r.Ctx))

	require.NoError(t, first.Session().Hibernate(r.Ctx))
	second := r.Agent(agent.Spec{Workspace: dir})
	_, err = first.Session().Prompt(r.Ctx, "Refused.")
	require.ErrorIs(t, err, agent.ErrConflict)
	require.NoError(t, second.Session().Delete(r.Ctx))
	first.Run()
	assert.FileExists(t, dir+"/sub/file")
}

func TestExecRunsInTheWorkspaceAndEndsWithItsContext(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a := r.Adopt(Must(r.Create(r.Ctx, agent.Spec{})))
	result := Must(a.Session().Workspace().Exec(r.Ctx, agent.Exec{Line: `echo "$WORD"; pwd; exit 3`, Env: map[string]string{"WORD": "$(text)"}}))
	assert.Equal(t, agent.ExecResult{Code: 3, Status: "exit status 3", Output: "$(text)\n" + a.Info().Workspace + "\n"}, result)

	ctx, cancel := context.WithCancel(r.Ctx)
	go func() { r.Until("it runs", func() bool { return len(r.Processes()) > 1 }); cancel() }()
	_, err := a.Session().Workspace().Exec(ctx, agent.Exec{Line: "sleep 600 & sleep 600"})
	require.ErrorIs(t, err, context.Canceled)
	assert.Empty(t, r.Processes())
}

func TestDiffHasTrackedFilesThatAreIgnoredAndStartsAfterARebase(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	repo := r.Repository("generated.go", "old\n")
	Write(repo, ".gitignore", "generated.go\n")
	for _, isolation := range []agent.Isolation{agent.Worktree, agent.Copy} {
		a := r.Adopt(Must(r.Create(r.Ctx, agent.Spec{Workspace: repo, Isolation: isolation})))
		Write(a.Info().Workspace, "installed", "by the set-up\n")
		require.NoError(t, a.Session().Workspace().Rebase(r.Ctx))
		Write(a.Info().Workspace, "generated.go", "new\n")
		patch := Must(a.Session().Workspace().Diff(r.Ctx)).Patch
		assert.Contains(t, patch, "-old\n+new\n")
		assert.NotContains(t, patch, "set-up")
	}
}
