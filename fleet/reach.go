package fleet

import (
	"fmt"
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

// openFolders are those that every confined agent can read.
func openFolders(c runtime.Confinement) (folders []string) {
	if c.Off {
		return nil
	}
	for _, folder := range slices.Concat(supervisor.SystemPaths, c.Read, c.Write) {
		folders = append(folders, realPath(folder))
	}
	return folders
}

func liesIn(folders []string, path string) bool {
	path = realPath(path)
	return slices.ContainsFunc(folders, func(folder string) bool { return supervisor.Within(path, folder) })
}

// confine adds the fleet's confinement to a runtime's, and hides the answers
// that lie in an open folder: hidden columns, and a repository's later commits.
func (f *Fleet) confine(config runtime.Config) runtime.Config {
	c, own := &config.Confinement, f.Confinement
	c.Off, c.Read, c.Write, c.Hide = c.Off || own.Off, union(c.Read, own.Read), union(c.Write, own.Write), union(c.Hide, own.Hide)
	var answers []string
	for i := range f.Tasks {
		t := &f.Tasks[i]
		if len(t.Hidden) > 0 && t.origin.row.file != "" {
			answers = append(answers, t.origin.row.file)
		}
		if t.Spec.Revision != "" && t.Spec.Isolation != agent.Worktree {
			answers = append(answers, t.Spec.Workspace)
		}
	}
	open := openFolders(*c)
	c.Hide = append(c.Hide, slices.DeleteFunc(union(answers, nil), func(path string) bool { return !liesIn(open, path) })...)
	return config
}

// reach keeps what only the verifier may see out of the agent's folders.
func (c checker) reach(t *Task, open []string) {
	if t.VerifyDir != "" && liesIn(open, t.VerifyDir) {
		c.check("verify_dir", "", fmt.Errorf("%s lies in a folder that every agent can read; move it", t.VerifyDir))
	}
	for _, column := range t.Hidden {
		if !t.has(column) {
			c.check("hidden", column, noColumn(column, t.Data))
		}
	}
	for _, folder := range t.folders() {
		if t.VerifyDir != "" && overlap(realPath(folder), realPath(t.VerifyDir)) {
			c.check("verify_dir", "", fmt.Errorf("it overlaps %s, which the agent can read; move it", folder))
		}
		if file := t.origin.row.file; file != "" && len(t.Hidden) > 0 && overlap(realPath(folder), realPath(file)) {
			c.check("from", "", fmt.Errorf("it has hidden columns, and lies in %s, which the agent can read; move it", folder))
		}
	}
}
