package fleet

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// CheckDataDir reports agent.ErrBadWorkspace if a data directory, which need not
// exist yet, would be within reach of one of the fleet's agents.
func (f *Fleet) CheckDataDir(dir string) error {
	data := realPath(dir)
	for i := range f.Tasks {
		t := &f.Tasks[i]
		for _, folder := range t.folders() {
			if overlap(realPath(folder), data) {
				return agent.Errorf(agent.ErrBadWorkspace,
					"task %s works in %s, which overlaps the data directory %s; choose a data directory outside every workspace", t.ID, folder, dir)
			}
		}
		// Results in there would change the task's fingerprint.
		for _, folder := range []string{t.SetupDir, t.VerifyDir} {
			if folder != "" && overlap(realPath(folder), data) {
				return agent.Errorf(agent.ErrBadWorkspace, "task %s reads %s, which overlaps the data directory %s; choose a data directory outside it", t.ID, folder, dir)
			}
		}
	}
	return nil
}

// folders are the user's that the agent works in, or in a copy of.
func (t *Task) folders() []string {
	if t.Spec.Workspace == "" {
		return t.Spec.AddDirs
	}
	return append([]string{t.Spec.Workspace}, t.Spec.AddDirs...)
}

func checkFolder(dir string) error {
	info, err := os.Stat(dir)
	if err != nil {
		return fmt.Errorf("%w: %w", agent.ErrBadWorkspace, err)
	}
	if !info.IsDir() {
		return agent.Errorf(agent.ErrBadWorkspace, "%s is not a folder", dir)
	}
	return nil
}

// realPath resolves as much of a path as exists.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// overlap reports whether one of two real paths is, or is inside, the other.
func overlap(a, b string) bool {
	if len(a) > len(b) {
		a, b = b, a
	}
	rest, ok := strings.CutPrefix(b, a)
	return ok && (rest == "" || rest[0] == '/' || a == "/")
}
