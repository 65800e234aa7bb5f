package fleet

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/supervisor"
)

// source is files that a server needs: a workspace if it has an isolation, and
// otherwise a folder that a command reads.
type source struct {
	dir, commit string
	isolation   agent.Isolation
}

func sourceOf(spec agent.Spec, commit string) source {
	return source{realPath(spec.Workspace), commit, spec.Isolation}
}

// packed is an archive on disk.
type packed struct {
	path string
	size int64
}

// packs makes each source's archive once, in a folder that goes with the run.
type packs struct {
	dir  string
	made sync.Map // of func() (packed, error), by source
}

// get takes the run's context, since its error holds for every later caller.
func (p *packs) get(ctx context.Context, from source) (packed, error) {
	once, _ := p.made.LoadOrStore(from, sync.OnceValues(func() (packed, error) { return p.pack(ctx, from) }))
	return once.(func() (packed, error))()
}

// folder packs what a command reads. The files with one attempt's data are not kept.
func (p *packs) folder(ctx context.Context, dir string) (files packed, done func(), err error) {
	if !supervisor.Within(dir, p.dir) {
		files, err = p.get(ctx, source{dir: dir})
		return files, func() {}, err
	}
	files, err = p.pack(ctx, source{dir: dir})
	return files, func() { _ = os.Remove(files.path) }, err // the run's end tries again
}

func (p *packs) pack(ctx context.Context, from source) (files packed, err error) {
	dir := from.dir
	if from.commit != "" {
		repo, err := os.MkdirTemp(p.dir, "export-")
		if err != nil {
			return files, err
		}
		defer func() { _ = workspace.RemoveAll(repo) }()
		if dir, err = export(ctx, from, repo); err != nil {
			return files, err
		}
		if from.isolation == agent.Worktree && dir != repo {
			return files, agent.Errorf(agent.ErrBadWorkspace, "a server cannot work in a worktree of %s, which is not the top of its repository; use isolation: copy, with a revision", from.dir)
		}
	}
	if from.isolation != "" {
		if name := p.untrackable(ctx, dir); name != "" {
			return files, agent.Errorf(agent.ErrBadWorkspace,
				"%s is tracked although it is ignored, which a server cannot know without the repository, so the patch would lack it; stop ignoring it", filepath.Join(from.dir, name))
		}
	}
	file, err := os.CreateTemp(p.dir, "archive-")
	if err != nil {
		return files, err
	}
	defer file.Close()
	out := bufio.NewWriter(file)
	if err := cmp.Or(from.write(ctx, out, dir), out.Flush()); err != nil {
		return files, err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	return packed{file.Name(), size}, err
}

// write leaves out of a workspace what a local copy does: its ties to other worktrees.
func (from source) write(ctx context.Context, to io.Writer, dir string) error {
	var size int64
	w := archive.NewWriter(ctx, to)
	err := w.Tree(".", dir, func(path string) bool {
		info, err := os.Lstat(filepath.Join(dir, path))
		if err != nil {
			return false // Tree reports it
		}
		if from.isolation != "" && (path == ".git" && !info.IsDir() || path == ".git/worktrees" && info.IsDir()) {
			return true
		}
		if size += archive.EntryBytes; !info.IsDir() {
			size += info.Size()
		}
		return size > runtime.MaxUploadBytes
	})
	switch {
	case err != nil:
		return err
	case size > runtime.MaxUploadBytes:
		return agent.Errorf(agent.ErrBadWorkspace, "%s holds more than the %d GiB that a server takes", from.dir, runtime.MaxUploadBytes>>30)
	case len(w.Unreadable) > 0:
		return agent.Errorf(agent.ErrBadWorkspace, "cannot send %s: %v", from.dir, w.Unreadable[0])
	}
	return w.Close()
}

// untrackable returns a file that a diff covers only because of a repository
// around dir, which is not sent along.
func (p *packs) untrackable(ctx context.Context, dir string) string {
	if info, err := os.Lstat(filepath.Join(dir, ".git")); err == nil && info.IsDir() {
		return ""
	}
	tracked, _ := git(ctx, dir, "-c", "core.fsmonitor=false", "ls-files", "-z", "--cached", "--ignored", "--exclude-standard") // none outside a repository
	if tracked == "" {
		return ""
	}
	// Only the rules within dir will hold there.
	empty, err := os.MkdirTemp(p.dir, "empty-")
	defer os.RemoveAll(empty)
	var ignored string
	if err == nil {
		_, err = git(ctx, empty, "init", "--quiet", "--bare", "--template=")
	}
	if err == nil {
		ignored, err = git(ctx, dir, "--git-dir", empty, "--work-tree", dir, "ls-files", "-z", "--others", "--ignored", "--exclude-standard")
	}
	hidden := map[string]bool{}
	for name := range strings.SplitSeq(ignored, "\x00") {
		hidden[name] = true
	}
	for name := range strings.SplitSeq(strings.TrimSuffix(tracked, "\x00"), "\x00") {
		if hidden[name] || err != nil {
			return name
		}
	}
	return ""
}
