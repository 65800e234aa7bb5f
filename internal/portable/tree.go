package portable

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/drover-runtime/drover/internal/archive"
)

// maxMoves bounds the renames that are remembered. What others moved is written again.
const maxMoves = 256

// changes are what the kernel has reported. The zero value says that anything may
// have changed.
type changes struct {
	places archive.Places
	moves  []archive.Move
}

// tree is one folder on disk whose content goes into layers.
type tree struct {
	// name is its path in a layer.
	name, dir string
	open      func(string) (*os.Root, error)
	skip      func(path string) bool

	// known is what is committed, and next what the last layer would make of it.
	known, next archive.Index
	// pending is how the folder may differ from known, besides what the watch has.
	pending changes
	watch   *watch
	watched fs.FileInfo
}

// with gives use the folder, if it is there. One that cannot be opened is left out.
func (t *tree) with(w *archive.Writer, use func(*os.Root) error) error {
	root, err := t.open(t.dir)
	if err == nil {
		defer root.Close()
		return use(root)
	}
	t.unwatch()
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP) {
		w.Unreadable = append(w.Unreadable, err)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (t *tree) pack(w *archive.Writer, options Options) error {
	if t.next = t.known; options.Whole {
		t.next = nil
	}
	return t.with(w, func(root *os.Root) error {
		info, err := root.Stat(".")
		if err != nil {
			return err
		}
		if t.watch == nil || !os.SameFile(info, t.watched) {
			t.unwatch()
			t.watch, t.watched = newWatch(), info
		}
		latest, pending := t.watch.take(), &t.pending
		pending.moves = append(pending.moves, latest.moves[:min(len(latest.moves), maxMoves-len(pending.moves))]...)
		if pending.places = pending.places.Join(latest.places); options.Whole || options.Thorough {
			pending.places = nil // what this finds must not be lost either, if it is not committed
		}
		scan := archive.Scan{
			Name: t.name, Skip: t.skip,
			Listing: func(path string, dir *os.File) { t.watch.add(t.within(path), dir) },
			Missed:  func(path string) { t.watch.mark(t.within(path)) },
		}
		if t.next, err = w.Moves(scan, t.next, pending.moves); err == nil {
			t.next, err = w.Changes(root, scan, t.next, pending.places)
		}
		return err
	})
}

// within turns a path in a layer into one in the folder.
func (t *tree) within(path string) string {
	if path == t.name {
		return "."
	}
	return strings.TrimPrefix(path, t.name+"/")
}

func (t *tree) commit() {
	if t.known, t.next = t.next, nil; t.watch != nil {
		t.pending = changes{places: archive.Places{}}
	}
}

func (t *tree) unwatch() {
	if t.watch != nil {
		t.watch.close()
	}
	t.watch, t.pending = nil, changes{}
}
