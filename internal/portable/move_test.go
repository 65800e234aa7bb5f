package portable_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/portable"
	"github.com/drover-runtime/drover/internal/redact"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/internal/workspace"
)

// noise does not compress to less than half.
func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return text.String()
}

func commit(dir, message string, files ...string) {
	Write(dir, files...)
	Git(dir, "add", "--all")
	Git(dir, "commit", "--message="+message)
}

// repository has a large file in its past, and another in its present.
func repository(t *testing.T, options ...string) string {
	dir := folder(t)
	Git(dir, append([]string{"init", "--initial-branch=main"}, options...)...)
	commit(dir, "Past", "large", noise(400_000), "sub/kept", "kept\n")
	commit(dir, "Start", "large", noise(100_000), "sub/edited", "before\n", "sub/removed", "x\n")
	return dir
}

func session(t *testing.T, spec agent.Spec) (*chain, workspace.Made) {
	made := workspace.Made{Folder: folder(t)}
	Must(made.Prepare(t.Context(), spec))
	Must(made.Fill(t.Context(), spec))
	return track(t, portable.Source{Folder: made.Folder}), made
}

func (c *chain) diff() string {
	return Must(workspace.Made{Folder: c.dir}.Diff(c.t.Context(), "")).Patch
}

func gitState(dir string) string {
	return Git(dir, "status", "--short", "--branch") + Git(dir, "rev-parse", "HEAD")
}

func TestWorktreeMovesToAMachineWithoutItsRepository(t *testing.T) {
	for name, test := range map[string]struct {
		options portable.Options
		init    []string
	}{"layers": {}, "export": {options: portable.Options{Export: true}}, "sha256": {init: []string{"--object-format=sha256"}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := repository(t, test.init...)
			c, made := session(t, agent.Spec{Workspace: repo + "/sub", Isolation: agent.Worktree})
			work := made.Root()
			assert.Less(t, c.store(), 200_000, "the past stays behind")
			commit(work, "By the agent", "sub/edited", "after\n")
			assert.Less(t, c.store(), 5000, "only the new commit goes")
			Write(work, "sub/staged", "staged\n")
			Git(work, "add", "sub/staged")
			Git(work, "rm", "sub/removed")
			Write(work, "sub/staged", "staged, then edited\n", "untracked", "new\n")
			c.store(test.options)
			diff, state := c.diff(), gitState(work)
			require.NoError(t, os.RemoveAll(repo))

			for range 2 {
				c = c.unpack()
				dir := c.settle()
				assert.Equal(t, c.dir+"/work/sub", dir)
				c.store()
				assert.Equal(t, diff, c.diff())
				assert.Equal(t, state, gitState(c.dir+"/work"))
				assert.Equal(t, "By the agent\nStart", Git(dir, "log", "--format=%s"))
				assert.Equal(t, "staged", Git(dir, "show", ":sub/staged"))
				assert.Empty(t, Git(dir, "fsck", "--no-dangling"))
			}
			read, write, err := workspace.Made{Folder: c.dir}.Reach()
			require.NoError(t, err)
			assert.Equal(t, []string{c.dir + "/work"}, append(read, write...))
			commit(c.dir+"/work", "After the move")
		})
	}
}

func TestWorktreeMovesWhereverItsHeadIs(t *testing.T) {
	for name, change := range map[string]func(work string){
		"before its start": func(work string) { Git(work, "reset", "--hard", "HEAD~"); commit(work, "Instead", "new", "x") },
		"at an old commit": func(work string) { commit(work, "Mine", "new", "x"); Git(work, "checkout", "main~") },
		"on a new branch":  func(work string) { Git(work, "checkout", "-b", "topic"); commit(work, "Topic", "new", "x") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			repo := repository(t)
			c, made := session(t, agent.Spec{Workspace: repo, Isolation: agent.Worktree})
			c.store()
			change(made.Root())
			c.store()
			branch := Must(made.Origin()).Branch
			diff, state, tip := c.diff(), gitState(made.Root()), Git(repo, "rev-parse", branch)
			require.NoError(t, os.RemoveAll(repo))
			c = c.unpack()
			dir := c.settle()
			assert.Equal(t, diff, c.diff())
			assert.Equal(t, state, gitState(dir))
			assert.Equal(t, tip, Git(dir, "rev-parse", branch))
			assert.Empty(t, Git(dir, "fsck", "--no-dangling"))
		})
	}
}

func TestDiffSurvivesAMove(t *testing.T) {
	for _, isolation := range []agent.Isolation{agent.Copy, agent.Worktree} {
		t.Run(string(isolation), func(t *testing.T) {
			t.Parallel()
			repo := repository(t)
			commit(repo, "Odd", oddName+"/file", "odd\n")
			c, made := session(t, agent.Spec{Workspace: repo, Isolation: isolation})
			c.store()
			Write(made.Root(), "set-up", "not the agent's\n")
			require.NoError(t, made.Rebase(t.Context()))
			Write(made.Root(), "sub/edited", "after\n", "large", "small\n")
			checkpoint := Must(made.Checkpoint(t.Context()))
			c.store()
			exported := track(t, portable.Source{Folder: c.dir})
			exported.store(portable.Options{Export: true})
			diff := c.diff()
			require.NoError(t, os.RemoveAll(repo))
			for _, moved := range []*chain{exported.unpack(), c.unpack()} {
				moved.settle()
				c = moved
				assert.Equal(t, diff, moved.diff())
			}
			assert.Equal(t, diff, Must(workspace.Made{Folder: c.dir}.Diff(t.Context(), checkpoint)).Patch)
		})
	}
}

func TestFilesMoveEvenIfTheRepositoryIsGone(t *testing.T) {
	t.Parallel()
	repo := repository(t)
	c, _ := session(t, agent.Spec{Workspace: repo, Isolation: agent.Worktree})
	require.NoError(t, os.RemoveAll(repo))
	c.store()
	assert.Contains(t, c.notes[0], "were left out")
	c = c.unpack()
	assert.NoFileExists(t, c.settle()+"/.git")
	assert.Contains(t, c.diff(), "+kept")
}

func TestInPlaceFolderBecomesTheWorkspace(t *testing.T) {
	t.Parallel()
	above, private := folder(t, "project/notes", "mine\n", "project/.git", "gitdir: /elsewhere"), folder(t, "project/key", "private")
	c := track(t, portable.Source{Folder: folder(t, "cli/home/memory", "kept"), InPlace: above + "/project"})
	c.store()
	Write(above, "project/more/notes", "more\n")
	c.store()

	require.NoError(t, os.RemoveAll(above))
	require.NoError(t, os.Symlink(private, above))
	c.store()
	assert.Contains(t, c.notes[0], "following no link")

	c = c.unpack()
	assert.NoFileExists(t, c.settle()+"/.git")
	assert.Regexp(t, `(?s)\+more.*\+mine`, c.diff())
	assert.Equal(t, "kept", Read(c.dir, "cli/home/memory"))
	assert.Empty(t, FilesHolding(c.dir, "private"))
}

func TestSettleRenamesTheWorkspaceAndLeavesConversationsAlone(t *testing.T) {
	t.Parallel()
	c := track(t, portable.Source{Folder: folder(t, savedDir+"/conversation.jsonl", noise(100_000),
		savedDir+"/metadata.json", `{"projectPath": "/old", "messageCount": 2, "readFileState": {}}`)})
	c.store()
	c = c.unpack()
	dir := c.settle()
	assert.Less(t, c.store(), 1000)
	assert.JSONEq(t, `{"projectPath": "`+dir+`", "messageCount": 2, "sessionId": "`+savedID+`"}`, Read(c.unpack().dir, savedDir, "metadata.json"))
}

func TestExportHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const secret, escaped = `sk-"0123456789"`, `sk-\"0123456789\"`
	c, made := session(t, agent.Spec{Workspace: folder(t, "first", "first\n"), Isolation: agent.Copy})
	Write(made.Root(), "since-removed", secret)
	checkpoint := Must(made.Checkpoint(t.Context()))
	require.NoError(t, os.Remove(made.Root()+"/since-removed"))
	large := strings.Repeat("\x00.."+secret, 70_000)
	Write(c.dir, "work/large", large, "work/"+secret, "named", savedDir+"/conversation.jsonl", `{"content": "`+escaped+`"}`,
		"cli/home/.autohand/config.json", "config", "cli/home/.autohand/.env", "config", "cli/run/x", "config", "exec/tmp/x", "config")
	require.NoError(t, os.Symlink(secret, made.Root()+"/link"))
	c.store(portable.Options{Export: true, Secrets: (*redact.Redactor)(nil).With(secret)})
	assert.Contains(t, c.notes[0], "git objects are compressed")
	assert.Empty(t, Must(filepath.Glob(c.dir+"/export-*")))

	c = c.unpack()
	assert.Empty(t, append(FilesHolding(c.dir, "0123456789"), FilesHolding(c.dir, "config")...))
	masked := strings.Repeat("*", len(secret))
	assert.True(t, strings.ReplaceAll(large, secret, masked) == Read(c.dir, "work/large"))
	assert.Equal(t, "named", Read(c.dir, "work/link"))
	assert.JSONEq(t, `{"content": "`+masked+`**"}`, Read(c.dir, savedDir, "conversation.jsonl"))
	c.settle()
	_, err := workspace.Made{Folder: c.dir}.Diff(t.Context(), checkpoint)
	assert.ErrorIs(t, err, agent.ErrNotFound)
}
