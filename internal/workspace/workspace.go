package workspace

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// Made is a workspace that Drover made in a session's folder. What Drover knows
// of it lies beside it, where the agent does not work.
type Made struct{ Folder string }

// What a session's folder holds of its workspace.
const (
	// WorkDir is the workspace's top folder.
	WorkDir       = "work"
	snapshotsDir  = "snapshots.git"
	originName    = "origin.json"
	collectedName = "collected"
	branchName    = "branch.json"
)

// Origin is where a workspace came from. A scratch folder has the zero Origin.
type Origin struct {
	// Base is the tree or commit that its diff starts from.
	Base string `json:"base,omitzero"`
	// Repository is the git directory that a worktree belongs to, and Admin the
	// worktree's own part of it.
	Repository string `json:"repository,omitzero"`
	Admin      string `json:"admin,omitzero"`
	Branch     string `json:"branch,omitzero"`
	// Start is the commit that the branch began at.
	Start string `json:"start,omitzero"`
	// Subdir is the part of a worktree that was asked for.
	Subdir string `json:"subdir,omitzero"`
}

// Root returns the workspace's top folder.
func (m Made) Root() string { return filepath.Join(m.Folder, WorkDir) }

func (m Made) originFile() string    { return filepath.Join(m.Folder, originName) }
func (m Made) collectedFile() string { return filepath.Join(m.Folder, collectedName) }

// Origin reads where the workspace came from.
func (m Made) Origin() (origin Origin, err error) {
	err = readJSON(m.originFile(), &origin)
	return origin, err
}

// readJSON leaves the value as it is if there is no such file.
func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return cmp.Or(err, json.Unmarshal(text, value))
}

func (m Made) record(origin Origin) error {
	return writeJSON(m.originFile(), origin)
}

// writeJSON writes a file durably, and all at once.
func writeJSON(path string, value any) error {
	text, _ := json.Marshal(value)
	file, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC|os.O_SYNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Reach returns what git needs in the workspace: of a worktree's repository, the
// objects and its own branch, but not the config, the hooks or other branches.
func (m Made) Reach() (read, write []string, err error) {
	origin, err := m.Origin()
	write = []string{m.Root()}
	if origin.Repository == "" {
		return nil, write, err
	}
	branches := "/refs/heads/" + filepath.Dir(origin.Branch)
	write = append(write, origin.Admin, origin.Repository+"/objects", origin.Repository+branches, origin.Repository+"/logs"+branches)
	if path, _ := filepath.EvalSymlinks(origin.Repository); path != origin.Repository {
		return nil, nil, agent.Errorf(agent.ErrBadWorkspace, "the repository %s is gone, or has become a link", origin.Repository)
	}
	// Packing the repository's branches removes the folder.
	if root, err := os.OpenRoot(origin.Repository); err == nil {
		defer root.Close()
		_ = root.MkdirAll(branches[1:], 0o755)
	}
	return []string{origin.Repository}, write, err
}

// Rebase makes the workspace's present content the start of its diff.
func (m Made) Rebase(ctx context.Context) error {
	origin, err := m.Origin()
	if err == nil {
		origin.Base, _, err = m.snapshot(ctx, origin, "")
	}
	if err != nil {
		return err
	}
	return m.record(origin)
}

func cannotMake(ctx context.Context, spec agent.Spec, err error) error {
	if err == nil {
		return nil
	}
	return agent.Errorf(agent.ErrBadWorkspace, "cannot make a %s of %s: %v", spec.Isolation, spec.Workspace, cmp.Or(context.Cause(ctx), err))
}

// Prepare makes the workspace with no files yet, so that a CLI can be started
// and confined in it. After an error, call Remove.
func (m Made) Prepare(ctx context.Context, spec agent.Spec) (origin Origin, err error) {
	if spec.Isolation == agent.Worktree {
		origin, err = m.addWorktree(ctx, spec.Workspace, cmp.Or(spec.Revision, "HEAD"))
	}
	return origin, cmp.Or(cannotMake(ctx, spec, err), os.MkdirAll(filepath.Join(m.Root(), origin.Subdir), 0o700))
}

// Fill gives a prepared workspace its files.
func (m Made) Fill(ctx context.Context, spec agent.Spec) (origin Origin, err error) {
	if spec.Workspace == "" {
		return origin, nil
	}
	source, err := openRepository(spec.Workspace)
	if spec.Isolation == agent.Worktree {
		if err == nil {
			origin, err = m.checkOut(ctx, source, cmp.Or(spec.Revision, "HEAD"))
		}
		return origin, cannotMake(ctx, spec, err)
	}
	tracked := ""
	if err == nil {
		tracked, _ = source.output(ctx, nil, "ls-files", "-z", "--cached", "--ignored", "--exclude-standard") // none outside a repository
	}
	if err = copyTree(ctx, spec.Workspace, m.Root()); err == nil {
		origin.Base, _, err = m.snapshot(ctx, origin, tracked)
	}
	return origin, cmp.Or(cannotMake(ctx, spec, err), m.record(origin))
}

func (g git) commitOf(ctx context.Context, revision string) (string, error) {
	commit, err := g.run(ctx, nil, "rev-parse", "--verify", "--quiet", "--end-of-options", revision+"^{commit}")
	if err != nil {
		return "", fmt.Errorf("it has no commit %.100q", revision)
	}
	return commit, nil
}

// addWorktree makes a worktree with no files, on a new branch.
func (m Made) addWorktree(ctx context.Context, source, revision string) (origin Origin, err error) {
	repo, err := openRepository(source)
	if err := cmp.Or(err, os.MkdirAll(m.Root(), 0o700)); err != nil {
		return origin, err
	}
	facts, err := repo.run(ctx, nil, "rev-parse", "--path-format=absolute", "--git-common-dir", "--show-prefix")
	if err != nil {
		return origin, err
	}
	origin.Repository, origin.Subdir, _ = strings.Cut(facts, "\n")
	if origin.Start, err = repo.commitOf(ctx, revision); err != nil {
		return origin, err
	}
	name := "drover-" + filepath.Base(m.Folder)
	origin.Admin = filepath.Join(origin.Repository, "worktrees", name)
	origin.Branch = "drover/" + filepath.Base(m.Folder) + "/work" // in a folder of its own, which confinement can grant
	if err := m.record(origin); err != nil {
		return origin, err
	}
	// Git names the worktree after its folder, so the folder has that name at first.
	first := filepath.Join(m.Folder, name)
	defer lockRepository(origin.Repository)()
	if _, err := repo.run(ctx, nil, "worktree", "add", "--quiet", "--no-checkout", "-b", origin.Branch, first, origin.Start); err != nil {
		return origin, err
	}
	return origin, cmp.Or(os.Rename(first+"/.git", m.Root()+"/.git"), os.Remove(first),
		os.WriteFile(origin.Admin+"/gitdir", []byte(m.Root()+"/.git\n"), 0o644))
}

func (m Made) checkOut(ctx context.Context, source git, revision string) (Origin, error) {
	origin, err := m.Origin()
	if err == nil {
		origin.Start, err = source.commitOf(ctx, revision)
	}
	if err != nil {
		return origin, err
	}
	origin.Base = origin.Start
	if _, err := (git{m.Root(), source.env}).run(ctx, nil, "reset", "--quiet", "--hard", origin.Start); err != nil {
		return origin, err
	}
	if origin.Subdir != "" {
		if kind, _ := source.run(ctx, nil, "cat-file", "-t", origin.Start+":"+origin.Subdir); kind != "tree" {
			err = fmt.Errorf("%s is not a folder in %.100q", origin.Subdir, revision)
		}
	}
	return origin, cmp.Or(m.record(origin), err)
}

// CopyOf makes the workspace a copy of another that Drover made, with the same
// base, so that its diff holds the work of both.
func (m Made) CopyOf(ctx context.Context, other Made) (Origin, error) {
	from, err := other.Origin()
	if err != nil {
		return from, err
	}
	origin := Origin{Base: from.Base, Subdir: from.Subdir}
	if err = os.MkdirAll(m.Root(), 0o700); err != nil {
		return origin, err
	}
	if from.Repository != "" {
		if origin, err = m.addWorktree(ctx, from.Repository, from.Branch); err == nil {
			origin.Base, origin.Subdir = from.Base, from.Subdir
			var repo git
			if repo, err = openRepository(m.Root()); err == nil {
				_, err = repo.run(ctx, nil, "read-tree", "HEAD")
			}
		}
	}
	if _, statErr := os.Stat(other.snapshots()); err == nil && statErr == nil {
		err = cmp.Or(os.Mkdir(m.snapshots(), 0o700), copyTree(ctx, other.snapshots(), m.snapshots()))
	}
	if err != nil {
		return origin, err
	}
	return origin, cmp.Or(copyTree(ctx, other.Root(), m.Root()), m.record(origin))
}

// Remove deletes the session's folder. It takes a worktree off its repository's
// list, and keeps its branch if that has moved.
func (m Made) Remove(ctx context.Context) error {
	if origin, _ := m.Origin(); origin.Repository != "" {
		defer lockRepository(origin.Repository)()
		if err := RemoveAll(origin.Admin); err != nil {
			return err
		}
		if repo, err := openRepository(origin.Repository); err == nil {
			_, _ = repo.run(ctx, nil, "update-ref", "--no-deref", "-d", "refs/heads/"+origin.Branch, origin.Start) // fails if it has moved
		}
	}
	return RemoveAll(m.Folder)
}
