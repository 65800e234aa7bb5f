package portable

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/redact"
	"github.com/drover-runtime/drover/internal/workspace"
)

// Source is where a session's files are.
type Source struct {
	// Folder is the session's.
	Folder string
	// InPlace is the user's own folder that it works in, if that is to be packed
	// too, by its real path. It is unpacked as a workspace that Drover made.
	InPlace string
	// Confine runs git on a worktree's repository, which its agents can point
	// elsewhere. Set it to Tenant.WithinRoot. Nil is no confinement.
	Confine func(work func() error) error
}

// Options say what goes into one layer.
type Options struct {
	// Whole makes a layer that needs none before it.
	Whole bool
	// Thorough looks at every file, not only where the kernel has reported changes.
	// It reports none for writes to a mapped file that stays open.
	Thorough bool
	// Export is for a layer that leaves Drover's keeping: it is whole, has Secrets
	// masked, and is not one that later layers can build on.
	Export  bool
	Secrets *redact.Redactor
}

// Tracker knows what the layers so far hold. It is not safe for concurrent use.
type Tracker struct {
	source Source
	trees  []*tree
	// packed is whether there is a layer to commit.
	packed bool
	// carried are the stamps of what was borrowed from a repository, when it was last carried.
	carried []uint64
}

// NewTracker returns one that knows of no layer. Close it.
func NewTracker(source Source) *Tracker {
	own := &tree{name: ".", dir: source.Folder, open: os.OpenRoot, skip: func(path string) bool { return !Lasting(path) }}
	if source.InPlace == "" {
		return &Tracker{source: source, trees: []*tree{own}}
	}
	own.skip = func(path string) bool { return !Lasting(path) || workspace.Lasting(path) }
	return &Tracker{source: source, trees: []*tree{own, {name: workspace.WorkDir, dir: source.InPlace, open: archive.OpenReal}}}
}

// Pack adds what has changed since the last layer that was committed. It returns
// notes on what it had to leave out. A layer that is not committed must not be
// unpacked with later ones.
//
// Do not call it within Tenant.WithinRoot, but set Source.Confine to that: only git
// needs it, and most layers run none.
func (t *Tracker) Pack(ctx context.Context, w *archive.Writer, options Options) (notes []string, err error) {
	t.packed = false
	before := len(w.Unreadable)
	if options.Export {
		notes, err = t.export(ctx, w, options.Secrets)
	} else {
		notes = t.carry(ctx)
		for _, tree := range t.trees {
			if err == nil {
				err = tree.pack(w, options)
			}
		}
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	t.packed = err == nil && !options.Export
	notes = append(notes, LeftOut(w.Unreadable[before:])...)
	for i := range notes {
		notes[i] = options.Secrets.Text(notes[i])
	}
	return notes, err
}

// LeftOut returns a note on what an archive lacks, if it lacks anything.
func LeftOut(unreadable []error) []string {
	if len(unreadable) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("files or folders that could not be read were left out: %d, such as %.300v", len(unreadable), unreadable[0])}
}

func (t *Tracker) made() workspace.Made { return workspace.Made{Folder: t.source.Folder} }

// confined runs git. If that fails, the files are still worth having.
func (t *Tracker) confined(work func() error) (notes []string) {
	confine := t.source.Confine
	if confine == nil {
		confine = func(work func() error) error { return work() }
	}
	if err := confine(work); err != nil {
		return []string{fmt.Sprintf("the workspace's latest commits, or the base of its diff, were left out: %.300v", err)}
	}
	return nil
}

// carry runs git only if the repository's refs or index have changed.
func (t *Tracker) carry(ctx context.Context) (notes []string) {
	var stamps []uint64
	for _, path := range t.made().Borrowed() {
		stamp := uint64(1)
		if info, err := os.Lstat(path); err == nil {
			stamp = archive.Stamp(info)
		}
		stamps = append(stamps, stamp)
	}
	if slices.Equal(stamps, t.carried) && !slices.Contains(stamps, 0) {
		return nil
	}
	if notes = t.confined(func() error { return t.made().Carry(ctx) }); notes == nil {
		t.carried = stamps
	}
	return notes
}

// Commit says that the layer of the last Pack has been stored.
func (t *Tracker) Commit() {
	if t.packed {
		for _, tree := range t.trees {
			tree.commit()
		}
	}
	t.packed = false
}

// Close stops watching the files.
func (t *Tracker) Close() {
	for _, tree := range t.trees {
		tree.unwatch()
	}
}
