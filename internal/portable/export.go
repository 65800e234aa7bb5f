package portable

import (
	"context"
	"os"
	"path"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/redact"
	"github.com/drover-runtime/drover/internal/workspace"
)

const gitNote = "git objects are compressed, so no secret is masked in them: " +
	"the files that the workspace began with, and what is committed or staged in its repositories"

// export adds the session's files with secrets masked. Snapshots could hold the
// secrets of files that are long gone, so of them it takes only the diff's base.
func (t *Tracker) export(ctx context.Context, w *archive.Writer, secrets *redact.Redactor) (notes []string, err error) {
	hasGit := false
	if origin, _ := t.made().Origin(); origin.Base != "" {
		scratch, err := os.MkdirTemp(t.source.Folder, "export-")
		if err != nil {
			return nil, err
		}
		defer os.RemoveAll(scratch)
		notes, hasGit = t.confined(func() error { return t.made().CarryTo(ctx, scratch) }), true
		if err := w.Tree(".", scratch, nil); err != nil {
			return nil, err
		}
	}
	for _, tree := range t.trees {
		scan := archive.Scan{Name: tree.name, Skip: func(name string) bool {
			hasGit = hasGit || path.Base(name) == ".git"
			return workspace.Derived(name) || tree.skip != nil && tree.skip(name)
		}}
		if err := tree.with(w, func(root *os.Root) error { return w.Copy(root, scan, secrets) }); err != nil {
			return nil, err
		}
	}
	if hasGit {
		notes = append(notes, gitNote)
	}
	return notes, nil
}
