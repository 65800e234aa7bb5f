package review

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

func edit(kind, path, before, after string) agent.StagedChange {
	return agent.StagedChange{ChangeType: kind, FilePath: path, OriginalContent: before, ProposedContent: after}
}

func folder(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func regularFiles(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = string(content)
		}
		return err
	}))
	return files
}

func TestEditsToOneFileAddUp(t *testing.T) {
	const before = "a\nb\nc\n"
	for name, test := range map[string]struct {
		tool, second string
		want         []string
	}{
		"apart":       {"search_replace", "a\nb\nC\n", []string{"A\nb\nC\n"}},
		"repeated":    {"search_replace", "A\nb\nc\n", []string{"A\nb\nc\n"}},
		"appended":    {"append_file", before + "d\n", []string{"A\nb\nc\nd\n"}},
		"rewritten":   {"write_file", "a\nb\nC\n", []string{"a\nb\nC\n"}},
		"overlapping": {"search_replace", "x\nb\nc\n", []string{"A\nb\nc\n", "x\nb\nc\n"}},
	} {
		second := edit("modify", "/repo/src/../f", before, test.second)
		second.ToolName = test.tool
		var got []string
		for _, file := range Files([]agent.StagedChange{edit("modify", "f", before, "A\nb\nc\n"), second}, "/repo") {
			got = append(got, file.After)
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestChangeIsAUnifiedDiff(t *testing.T) {
	files := Files([]agent.StagedChange{edit("create", "new", "", "a\n"), edit("delete", "old", "b\n", "")}, "/repo")
	assert.Equal(t, agent.Change{ID: "c1", Path: "new", Type: "create", Diff: "--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+a\n"}, files[0].Change())
	assert.Equal(t, agent.Change{ID: "c2", Path: "old", Type: "delete", Diff: "--- a/old\n+++ /dev/null\n@@ -1 +0,0 @@\n-b\n"}, files[1].Change())
}

func TestApplyWritesTheSelectionAndCanBeRepeated(t *testing.T) {
	dir, long := folder(t, map[string]string{"run": "1", "old": "2", "kept": "3", "real": "4", "sub/x": ""}), "new/deep/"+strings.Repeat("n", 255)
	require.NoError(t, os.Chmod(dir+"/run", 0o777))
	require.NoError(t, os.Symlink("../real", dir+"/sub/link"))
	files := Files([]agent.StagedChange{
		edit("modify", "run", "1", "one"), edit("delete", "old", "2", ""), edit("modify", "kept", "3", "three"),
		edit("modify", "sub/link", "4", "four"), edit("create", long, "", "five"),
	}, dir)
	for range 2 {
		assert.Equal(t, map[string]string{"c1": "", "c2": "", "c4": "", "c5": ""}, Apply(files, []string{"c1", "c2", "c4", "c5"}, dir))
		assert.Equal(t, map[string]string{"run": "one", "kept": "3", "real": "four", "sub/x": "", long: "five"}, regularFiles(t, dir))
	}
	info, err := os.Stat(dir + "/run")
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o777), info.Mode())
}

func TestConflictsChangeNothing(t *testing.T) {
	before := map[string]string{"repo/edited": "theirs", "repo/dir/a": "a", "outside": "o"}
	root := folder(t, before)
	dir := root + "/repo"
	require.NoError(t, os.Symlink("..", dir+"/up"))
	require.NoError(t, os.Symlink("loop", dir+"/loop"))
	require.NoError(t, os.Symlink("../absent", dir+"/dangling"))
	require.NoError(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	for _, change := range []agent.StagedChange{
		edit("modify", "edited", "ours", "x"), edit("delete", "edited", "ours", ""), edit("create", "edited", "", "x"), edit("modify", "absent", "", "x"),
		edit("modify", "../outside", "o", "x"), edit("delete", root+"/outside", "o", ""), edit("modify", "up/outside", "o", "x"), edit("create", "dangling", "", "x"),
		edit("delete", dir, "", ""), edit("modify", "dir", "", "x"), edit("modify", "fifo", "", "x"), edit("create", "loop", "", "x"),
	} {
		assert.NotEmpty(t, Apply(Files([]agent.StagedChange{change}, dir), nil, dir)["c1"], "%+v", change)
		assert.Equal(t, before, regularFiles(t, root))
	}
}
