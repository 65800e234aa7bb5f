package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/drover-runtime/drover/agent"
)

// Snapshots go in a git directory of Drover's own. The workspace's is the
// agent's to rewrite, so the host takes neither config nor history from it.

const bookkeeping = ".autohand"

var objectName = lazy.Regexp(`^[0-9a-f]{40}([0-9a-f]{24})?$`)

func (m Made) snapshots() string { return filepath.Join(m.Folder, snapshotsDir) }

// private makes the directory if need be, which takes a few small files.
func (m Made) private(origin Origin) (git, error) {
	dir := m.snapshots()
	g := git{m.Root(), append(plainEnv(), "GIT_DIR="+dir, "GIT_WORK_TREE="+m.Root())}
	if _, err := os.Stat(dir + "/HEAD"); err == nil {
		return g, nil
	}
	config := "[core]\nrepositoryformatversion = 1\ncompression = 1\nfsync = loose-object\nfsyncMethod = batch\n"
	if len(origin.Base) > 40 {
		config += "[extensions]\nobjectformat = sha256\n"
	}
	errs := []error{os.MkdirAll(dir+"/objects/info", 0o700), os.MkdirAll(dir+"/refs", 0o700), os.WriteFile(dir+"/config", []byte(config), 0o600)}
	if origin.Repository != "" {
		errs = append(errs, os.WriteFile(dir+"/objects/info/alternates", []byte(origin.Repository+"/objects\n"), 0o600))
	}
	return g, errors.Join(append(errs, os.WriteFile(dir+"/HEAD", []byte("ref: refs/heads/none\n"), 0o600))...)
}

// snapshot stores the workspace's files as a tree. It keeps clear of git add,
// which runs git inside nested repositories, by their own config. Tracked
// lists, as git does, files that count although they are ignored.
func (m Made) snapshot(ctx context.Context, origin Origin, tracked string) (tree string, repositories []string, err error) {
	g, err := m.private(origin)
	if err != nil {
		return "", nil, err
	}
	index := filepath.Join(m.snapshots(), "index-"+rand.Text())
	defer os.Remove(index)
	g.env = append(g.env, "GIT_INDEX_FILE="+index)
	if origin.Base != "" {
		if _, err := g.run(ctx, nil, "read-tree", origin.Base); err != nil {
			return "", nil, err
		}
	}
	// First what is known, so that a file that became a folder or a link makes way.
	for _, which := range []string{"--deleted", "--cached", "--others"} {
		listed, err := g.output(ctx, nil, "ls-files", "-z", which, "--exclude-standard", "--exclude="+bookkeeping+"/")
		if err != nil {
			return "", nil, err
		}
		if which == "--cached" {
			listed += tracked
		}
		var paths []byte
		for path := range strings.SplitAfterSeq(listed, "\x00") {
			if nested, ok := strings.CutSuffix(path, "/\x00"); ok {
				repositories = append(repositories, nested)
			} else {
				paths = append(paths, path...)
			}
		}
		if len(paths) == 0 {
			continue
		}
		removal := map[bool]string{true: "--force-remove", false: "--remove"}[which == "--deleted"]
		if _, err := g.run(ctx, paths, "update-index", "--add", removal, "--replace", "-z", "--stdin"); err != nil {
			return "", nil, err
		}
	}
	tree, err = g.run(ctx, nil, "write-tree", "--missing-ok")
	return tree, repositories, err
}

// Checkpoint stores the workspace's content, and returns a name for it.
func (m Made) Checkpoint(ctx context.Context) (string, error) {
	origin, err := m.Origin()
	if err != nil {
		return "", err
	}
	tree, _, err := m.snapshot(ctx, origin, "")
	return tree, err
}

const emptyTree = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

// Diff returns the work up to a checkpoint, or with none, up to now.
func (m Made) Diff(ctx context.Context, checkpoint string) (diff agent.Diff, err error) {
	origin, err := m.Origin()
	if err != nil {
		return diff, err
	}
	g, err := m.private(origin)
	if diff.Checkpoint = checkpoint; err != nil {
		return diff, err
	} else if checkpoint == "" {
		diff.Checkpoint, diff.Repositories, err = m.snapshot(ctx, origin, "")
	} else if !objectName().MatchString(checkpoint) {
		err = agent.Errorf(agent.ErrInvalid, "%.80q is not a checkpoint", checkpoint)
	} else if _, missing := g.run(ctx, nil, "cat-file", "-e", checkpoint); missing != nil {
		err = agent.Errorf(agent.ErrNotFound, "there is no checkpoint %s", checkpoint)
	}
	if err == nil {
		diff.Patch, err = g.output(ctx, nil, "diff-tree", "-r", "--patch", "--binary", cmp.Or(origin.Base, emptyTree), diff.Checkpoint)
	}
	return diff, err
}

// Collect notes that the caller has the work up to a checkpoint.
func (m Made) Collect(checkpoint string) error {
	return os.WriteFile(m.collectedFile(), []byte(checkpoint), 0o600)
}

// CheckCollected returns ErrUncollected if the workspace holds work that is
// neither collected nor committed on its branch.
func (m Made) CheckCollected(ctx context.Context) error {
	entries, err := os.ReadDir(m.Root())
	if errors.Is(err, fs.ErrNotExist) || err == nil && !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != bookkeeping }) {
		return nil
	}
	origin, err := m.Origin()
	var tree string
	var repositories []string
	if err == nil {
		tree, repositories, err = m.snapshot(ctx, origin, "")
	}
	if err != nil {
		return agent.Errorf(agent.ErrUncollected, "cannot tell whether %s holds work; copy what you need, and discard it: %v", m.Root(), err)
	}
	if len(repositories) > 0 {
		return agent.Errorf(agent.ErrUncollected, "%s holds the git repository %s; copy what you need, and discard it", m.Root(), repositories[0])
	}
	collected, _ := os.ReadFile(m.collectedFile())
	safe := []string{cmp.Or(origin.Base, emptyTree), string(collected)}
	if repo, err := openRepository(origin.Repository); origin.Repository != "" && err == nil {
		trees, _ := repo.run(ctx, nil, "rev-parse", origin.Start+"^{tree}", "refs/heads/"+origin.Branch+"^{tree}")
		safe = append(safe, strings.Fields(trees)...)
	}
	if !slices.Contains(safe, tree) {
		return agent.Errorf(agent.ErrUncollected, "%s holds work that was not collected; collect it, or discard it", m.Root())
	}
	return nil
}
