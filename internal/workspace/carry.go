package workspace

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A worktree's history, and the base of its diff, lie in a repository that another
// machine lacks. To carry them is to put them in the session's folder: the objects
// as packs among the snapshots, and the rest in branch.json.

// refsTimeout ends a git that waits on a FIFO, which an agent can put in its way.
const refsTimeout = 20 * time.Second

// carried is a worktree's git state, whose objects are among the snapshots.
type carried struct {
	Base   string `json:"base,omitzero"`
	Start  string `json:"start,omitzero"`
	Branch string `json:"branch,omitzero"`
	Tip    string `json:"tip,omitzero"`
	Head   string `json:"head,omitzero"`
	// On is the branch that HEAD names, unless it is detached.
	On string `json:"on,omitzero"`
	// Shallow are the commits whose parents stay behind.
	Shallow []string `json:"shallow,omitzero"`
	// Staged is how the index differs from Head, as update-index --index-info reads it.
	Staged []byte `json:"staged,omitzero"`
}

func (c carried) commits() []string { return distinct(c.Start, c.Tip, c.Head) }

// blobs returns the staged objects, which a removal or a submodule has none of.
func (c carried) blobs() (names []string) {
	for line := range strings.SplitSeq(string(c.Staged), "\x00") {
		facts, _, _ := strings.Cut(line, "\t")
		if mode, name, ok := strings.Cut(facts, " "); ok && mode != "000000" && mode != "160000" {
			names = append(names, name)
		}
	}
	return names
}

func distinct(names ...string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), func(name string) bool { return name == "" })
}

// Lasting reports whether a path in a session's folder is a part of its workspace
// that belongs in a copy. Ask about a folder before what it holds.
func Lasting(name string) bool {
	top, rest, _ := strings.Cut(name, "/")
	if base := path.Base(rest); top == snapshotsDir {
		return !strings.HasPrefix(base, "index-") && !strings.HasPrefix(base, "tmp_") // of a snapshot in the making
	}
	return top == WorkDir || rest == "" && slices.Contains([]string{originName, collectedName, branchName}, top)
}

// Derived reports whether a path is one that CarryTo writes its own of.
func Derived(name string) bool { return name == snapshotsDir || name == branchName }

// Borrowed returns the files that change when there is more to Carry. There are
// none if the session's folder needs no repository.
func (m Made) Borrowed() []string {
	origin, _ := m.Origin()
	if origin.Repository != "" {
		return []string{
			m.originFile(), origin.Admin + "/HEAD", origin.Admin + "/index", origin.Admin + "/reftable",
			origin.Repository + "/refs/heads/" + origin.Branch, origin.Repository + "/packed-refs", origin.Repository + "/reftable",
		}
	}
	if _, err := os.Lstat(m.snapshots() + "/objects/info/alternates"); err == nil {
		return []string{m.originFile()}
	}
	return nil
}

// Carry brings the session's folder up to date with what it needs of its repository:
// at first the start commit without its past, and then only what is new. It runs git
// on what agents can write, so confine it.
func (m Made) Carry(ctx context.Context) error {
	var had carried
	if err := readJSON(filepath.Join(m.Folder, branchName), &had); err != nil {
		return err
	}
	return m.carry(ctx, m, had)
}

// CarryTo is Carry into an empty folder, which gets no snapshot but the diff's base.
func (m Made) CarryTo(ctx context.Context, folder string) error {
	return m.carry(ctx, Made{folder}, carried{})
}

func (m Made) carry(ctx context.Context, to Made, had carried) error {
	origin, err := m.Origin()
	if err != nil || origin.Base == "" {
		return err
	}
	g, err := m.private(origin)
	if err != nil {
		return err
	}
	g.dir = m.Folder // the workspace may be gone
	now := carried{Base: origin.Base, Shallow: had.Shallow}
	if origin.Repository != "" {
		if err := now.read(ctx, origin); err != nil {
			return err
		}
	}
	if now.Base != had.Base || !slices.Equal(now.commits(), had.commits()) || !slices.Equal(now.Staged, had.Staged) {
		if err := now.pack(ctx, g, had, filepath.Join(to.snapshots(), packDir)); err != nil {
			return err
		}
	} else if now.On == had.On && now.Head == had.Head && now.Tip == had.Tip {
		return nil
	}
	return writeJSON(filepath.Join(to.Folder, branchName), now)
}

// read takes in a worktree's refs and index.
func (c *carried) read(ctx context.Context, origin Origin) error {
	ctx, cancel := context.WithTimeout(ctx, refsTimeout)
	defer cancel()
	repo, err := openRepository(origin.Repository)
	if err != nil {
		return err
	}
	// The workspace's .git file, and commondir, are the agent's to rewrite.
	repo.env = append(repo.env, "GIT_DIR="+origin.Admin, "GIT_COMMON_DIR="+origin.Repository)
	c.Start, c.Branch = origin.Start, origin.Branch
	c.Tip, _ = repo.commitOf(ctx, "refs/heads/"+origin.Branch) // the agent may have deleted it
	if c.Head, err = repo.commitOf(ctx, "HEAD"); err != nil {
		c.Head, c.On = c.Tip, origin.Branch
		if c.Tip == "" {
			c.Head = c.Start
		}
		return ctx.Err()
	}
	on, _ := repo.run(ctx, nil, "symbolic-ref", "--quiet", "HEAD")
	c.On = strings.TrimPrefix(on, "refs/heads/")
	staged, _ := repo.output(ctx, nil, "diff-index", "--cached", "--raw", "-z", "--no-renames", "--ita-invisible-in-index", "--diff-filter=u", c.Head)
	for parts := strings.Split(staged, "\x00"); len(parts) > 2; parts = parts[2:] {
		if change := strings.Fields(parts[0]); len(change) == 5 {
			c.Staged = fmt.Appendf(c.Staged, "%s %s\t%s\x00", change[1], change[3], parts[1])
		}
	}
	return ctx.Err()
}

// pack writes the objects that were not carried before, and notes where history ends.
func (c *carried) pack(ctx context.Context, g git, had carried, dir string) error {
	commits := c.commits()
	if c.Start != "" {
		listed, err := g.run(ctx, nil, slices.Concat([]string{"rev-list", "--boundary"}, commits, []string{"^" + c.Start})...)
		if err != nil {
			return err
		}
		// Start and its ancestors come without their parents.
		lines, ends := strings.Fields(listed), slices.Clone(c.Shallow)
		for _, line := range lines {
			if end, is := strings.CutPrefix(line, "-"); is {
				ends = append(ends, end)
			}
		}
		c.Shallow = distinct(append(ends, slices.DeleteFunc(slices.Clone(commits), func(name string) bool { return slices.Contains(lines, name) })...)...)
	}
	var input []byte
	for _, end := range c.Shallow {
		input = fmt.Appendf(input, "--shallow %s\n", end)
	}
	if c.Base != had.Base {
		if kind, _ := g.run(ctx, nil, "cat-file", "-t", c.Base); kind == "commit" {
			input = fmt.Appendf(input, "--shallow %s\n", c.Base)
		}
		commits = append(commits, c.Base)
	}
	packed := map[string]bool{}
	for _, blob := range had.blobs() {
		packed[blob] = true
	}
	for _, want := range append(commits, c.blobs()...) {
		if !packed[want] {
			input = fmt.Appendf(input, "%s\n", want)
		}
	}
	for _, have := range had.commits() {
		// The repository may have pruned one that the agent abandoned.
		if _, err := g.commitOf(ctx, have); err == nil {
			input = fmt.Appendf(input, "^%s\n^%[1]s^{tree}\n", have)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	_, err := g.run(ctx, input, "pack-objects", "--revs", "--quiet", "--non-empty", "--delta-base-offset", "--window=0", dir+"/pack")
	return err
}
