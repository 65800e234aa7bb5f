package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/lazy"
)

const packDir = "objects/pack"

// Of snapshots that came from elsewhere, only objects are kept.
var (
	objectFolder = lazy.Regexp(`^(\.|objects(/pack|/[0-9a-f]{2})?)$`)
	objectFile   = lazy.Regexp(`^objects/([0-9a-f]{2}/[0-9a-f]{38,62}|pack/pack-[0-9a-f]{40,64}\.(pack|idx|rev))$`)
)

// RealFolder makes a folder that the owner can write, in place of anything else.
func RealFolder(path string) error {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
	case !info.IsDir():
		if err := os.Remove(path); err != nil {
			return err
		}
	default:
		return os.Chmod(path, info.Mode().Perm()|0o700)
	}
	return os.Mkdir(path, 0o700)
}

// Settle makes a workspace that came from elsewhere, and that nothing is using, depend
// on nothing outside the session's folder. A worktree becomes a repository of its
// own. It returns the folder to work in.
func (m Made) Settle(ctx context.Context) (string, error) {
	for name, limit := range map[string]int64{originName: 1 << 16, collectedName: 1 << 10, branchName: 1 << 26} {
		path := filepath.Join(m.Folder, name)
		info, err := os.Lstat(path)
		if err != nil {
			continue
		}
		if !info.Mode().IsRegular() || info.Size() > limit {
			return "", unsound("%s is not a file of at most %d bytes", name, limit)
		}
		if err := os.Chmod(path, 0o600); err != nil {
			return "", err
		}
	}
	var state carried
	from, err := m.Origin()
	if err := cmp.Or(err, readJSON(filepath.Join(m.Folder, branchName), &state)); err != nil {
		return "", unsound("%.200v", err)
	}
	for _, name := range distinct(slices.Concat(state.commits(), state.Shallow, []string{from.Base})...) {
		if !objectName().MatchString(name) {
			return "", unsound("%.80q is not the name of a git object", name)
		}
	}
	if err := cmp.Or(RealFolder(m.Root()), RealFolder(m.snapshots()), m.keepObjects(), os.RemoveAll(filepath.Join(m.Folder, branchName))); err != nil {
		return "", err
	}
	origin := Origin{Base: from.Base, Subdir: m.realSubdir(from.Subdir)}
	if origin.Base, err = m.presentBase(ctx, origin); err != nil {
		return "", err
	}
	if origin != from {
		if err := m.record(origin); err != nil {
			return "", err
		}
	}
	// If .git is a folder, it is a repository already. Anything else leads elsewhere.
	if info, err := os.Lstat(m.Root() + "/.git"); err != nil || !info.IsDir() {
		if err := cmp.Or(os.RemoveAll(m.Root()+"/.git"), m.standAlone(ctx, state)); err != nil {
			return "", cmp.Or(context.Cause(ctx), err)
		}
	}
	return filepath.Join(m.Root(), origin.Subdir), nil
}

func unsound(format string, args ...any) error {
	return agent.Errorf(agent.ErrInvalid, "the session's workspace is unsound: "+format, args...)
}

// keepObjects clears the snapshots of all that could steer git.
func (m Made) keepObjects() error {
	return filepath.WalkDir(m.snapshots(), func(path string, entry fs.DirEntry, err error) error {
		switch name, _ := filepath.Rel(m.snapshots(), path); {
		case err != nil:
			return err
		case entry.IsDir() && objectFolder().MatchString(name):
			return RealFolder(path)
		case entry.Type().IsRegular() && objectFile().MatchString(name):
			return nil
		case entry.IsDir():
			return cmp.Or(RemoveAll(path), fs.SkipDir)
		}
		return os.Remove(path)
	})
}

// realSubdir returns the folder, made if need be, or none if it is not one in the workspace.
func (m Made) realSubdir(subdir string) string {
	if !filepath.IsLocal(subdir) {
		return ""
	}
	path := m.Root()
	for part := range strings.SplitSeq(filepath.Clean(subdir), "/") {
		path = filepath.Join(path, part)
		_ = os.Mkdir(path, 0o700)
		if info, err := os.Lstat(path); err != nil || !info.IsDir() {
			return ""
		}
	}
	return subdir
}

// presentBase returns the diff's base, or none if it could not be carried.
func (m Made) presentBase(ctx context.Context, origin Origin) (string, error) {
	if origin.Base == "" {
		return "", nil
	}
	g, err := m.private(origin)
	if err != nil {
		return "", err
	}
	answer, err := g.run(ctx, []byte(origin.Base+"\n"), "cat-file", "--batch-check")
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	if strings.HasSuffix(answer, " missing") {
		return "", os.Remove(m.snapshots() + "/HEAD") // so that they are set up afresh
	}
	return origin.Base, nil
}

// standAlone gives the workspace a repository with what was carried of a worktree's.
func (m Made) standAlone(ctx context.Context, state carried) error {
	if state.Head == "" {
		return nil
	}
	dir, format := m.Root()+"/.git", map[bool]string{false: "sha1", true: "sha256"}[len(state.Head) > 40]
	g := git{m.Root(), append(plainEnv(), "GIT_DIR="+dir, "GIT_WORK_TREE="+m.Root())}
	if _, err := (git{m.Root(), plainEnv()}).run(ctx, nil, "init", "--quiet", "--template=", "--object-format="+format); err != nil {
		return err
	}
	// Copies, since the agent could write through a hard link.
	if err := copyTree(ctx, filepath.Join(m.snapshots(), packDir), filepath.Join(dir, packDir)); errors.Is(err, fs.ErrNotExist) {
		return unsound("its commits are missing")
	} else if err != nil {
		return err
	}
	if err := os.WriteFile(dir+"/shallow", []byte(strings.Join(append(state.Shallow, ""), "\n")), 0o644); err != nil {
		return err
	}
	steps := [][]string{{"update-ref", "--no-deref", "HEAD", state.Head}}
	if state.Tip != "" {
		steps = append(steps, []string{"update-ref", "refs/heads/" + state.Branch, state.Tip})
	}
	for _, step := range steps {
		if _, err := g.run(ctx, nil, step...); err != nil {
			return unsound("%v", err)
		}
	}
	// The rest is as the agent left it, which git may refuse; that must not strand the session.
	if _, err := g.run(ctx, nil, "update-ref", "refs/heads/"+state.On, state.Head); err == nil {
		_, _ = g.run(ctx, nil, "symbolic-ref", "HEAD", "refs/heads/"+state.On)
	}
	_, _ = g.run(ctx, nil, "read-tree", state.Head)
	if len(state.Staged) > 0 {
		_, _ = g.run(ctx, state.Staged, "update-index", "--replace", "-z", "--index-info")
	}
	return context.Cause(ctx)
}
