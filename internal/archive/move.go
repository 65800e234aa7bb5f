package archive

import (
	"archive/tar"
	"cmp"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// movedBytes is what each entry in a folder that is moved counts for.
const movedBytes = 256

// Move is a rename within a folder.
type Move struct{ From, To string }

func (m Move) overlaps() bool {
	return strings.HasPrefix(m.From+"/", m.To+"/") || strings.HasPrefix(m.To, m.From+"/")
}

// Moves has the layers rename what they hold, where that spares writing it again.
// A move is only a guess, which Changes corrects, so both its ends must be among
// the places that it looks at next.
func (w *Writer) Moves(scan Scan, known Index, moves []Move) (Index, error) {
	for _, m := range moves {
		entry, to := known.at(m.From), path.Join(scan.Name, m.To)
		worthwhile := entry.is(fs.ModeDir) || entry.Size > blockBytes
		if above := path.Dir(m.To); !worthwhile || m.overlaps() || above != "." && !known.at(above).is(fs.ModeDir) || !scan.takes(to, entry) {
			continue
		}
		if err := w.add(&tar.Header{Name: to, PAXRecords: map[string]string{moveRecord: path.Join(scan.Name, m.From)}}, nil); err != nil {
			return nil, err
		}
		entry.Name = path.Base(m.To)
		known = known.set(m.From, Entry{}).set(m.To, entry)
	}
	return known, nil
}

// takes reports whether a walk would take all of an entry at a path.
func (s Scan) takes(at string, entry Entry) bool {
	return strings.Count(at, "/") < maxDepth && (s.Skip == nil || !s.Skip(at)) &&
		!slices.ContainsFunc(entry.more().Entries, func(inner Entry) bool { return !s.takes(at+"/"+inner.Name, inner) })
}

// at returns the entry at a path, or an empty one.
func (x Index) at(path string) (entry Entry) {
	for name := range strings.SplitSeq(path, "/") {
		i, found := x.find(name)
		if !found {
			return Entry{}
		}
		entry, x = x[i], x[i].more().Entries
	}
	return entry
}

// set replaces the entry at a path whose folder exists.
func (x Index) set(path string, entry Entry) Index {
	name, rest, deeper := strings.Cut(path, "/")
	if deeper {
		folder := x.at(name)
		folder.More = &More{Entries: folder.more().Entries.set(rest, entry)}
		entry = folder
	}
	return x.with([]edit{{name, entry}})
}

func (x *extraction) move(m Move) error {
	if !filepath.IsLocal(m.From) || path.Clean(m.From) != m.From || shallow(m.From) != nil || m.overlaps() {
		return refusal(m.From, "cannot be moved there")
	}
	from, err := x.locate(m.From)
	if err != nil {
		return err
	}
	moved := from.node()
	if moved == nil || moved.target != "" {
		return refusal(m.From, "is not there to be moved; a layer is missing or out of order")
	}
	to, err := x.locate(m.To)
	if err != nil {
		return err
	}
	if err := cmp.Or(x.fits(m.To, moved), to.remove()); err != nil {
		return err
	}
	delete(from.parent.children, from.name)
	to.set(moved)
	return x.root.Rename(m.From, m.To)
}

// fits checks each path that a move makes, as if it had come by itself.
func (x *extraction) fits(at string, n *node) error {
	if err := cmp.Or(shallow(at), x.allowed(at), x.spend(movedBytes+int64(len(at)))); err != nil {
		return err
	}
	for name, inner := range n.children {
		if err := x.fits(at+"/"+name, inner); err != nil {
			return err
		}
	}
	return nil
}
