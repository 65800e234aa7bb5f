package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/internal/redact"
)

const (
	// maxDepth bounds the descriptors that a walk holds.
	maxDepth = 256
	attempts = 5
)

var errReplaced = errors.New("it keeps changing")

// Scan says how to read a folder. Its functions may be nil, and are given paths
// as they are in the archive.
type Scan struct {
	// Name is the folder's in the archive, or "." for the top.
	Name string
	// Skip leaves out a file, or a folder with all it holds.
	Skip func(path string) bool
	// Listing is called before a folder's names are read.
	Listing func(path string, dir *os.File)
	// Missed is told what was left as it was, because it kept changing.
	Missed func(path string)
}

type walk struct {
	*Writer
	Scan
	// plain walks keep no index, and write each file as one entry.
	plain   bool
	secrets *redact.Redactor
	// linked is whether a file that changed has other names.
	linked bool
	buffers
}

// Copy adds all that a folder holds, with secrets masked in names and content.
func (w *Writer) Copy(root *os.Root, scan Scan, secrets *redact.Redactor) error {
	_, _, err := (&walk{Writer: w, Scan: scan, plain: true, secrets: secrets}).folder(root, scan.Name, nil, nil)
	return err
}

// Changes adds how a folder differs from an Index, in the given places, and returns
// the Index of the result. ExtractLayers applies what it writes.
func (w *Writer) Changes(root *os.Root, scan Scan, known Index, places Places) (Index, error) {
	walk := &walk{Writer: w, Scan: scan}
	next, _, err := walk.folder(root, scan.Name, known, places)
	if err == nil && places != nil && walk.linked {
		next, _, err = walk.folder(root, scan.Name, next, nil)
	}
	return next, err
}

// names returns those to look at: all that are there or were, or just the places.
func (w *walk) names(dir *os.Root, at string, known Index, places Places) ([]string, error) {
	if places != nil {
		return slices.Sorted(maps.Keys(places)), nil
	}
	self, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer self.Close()
	if w.Listing != nil {
		w.Listing(at, self)
	}
	names, err := self.Readdirnames(-1)
	for _, entry := range known {
		names = append(names, entry.Name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (w *walk) folder(dir *os.Root, at string, known Index, places Places) (next Index, changed bool, err error) {
	names, err := w.names(dir, at, known, places)
	if err != nil {
		return known, false, w.leaveOut(at, err)
	}
	var edits []edit
	for _, name := range names {
		s := spot{dir: dir, name: name, path: path.Join(at, name)}
		if w.Skip != nil && w.Skip(s.path) {
			continue
		}
		if i, found := known.find(name); found {
			s.known = known[i]
		}
		s.places, s.reported = places[name]
		entry, err := w.settled(&s)
		if err := cmp.Or(err, context.Cause(w.ctx)); err != nil {
			return nil, false, err
		}
		if entry != s.known && !w.plain {
			edits = append(edits, edit{name, entry})
		}
	}
	return known.with(edits), len(edits) > 0, nil
}

// spot is one name in a folder.
type spot struct {
	dir        *os.Root
	name, path string
	known      Entry
	places     Places
	// reported is whether the caller knows that it was touched.
	reported, lastTry bool
}

// unread is why a spot could not be read, before anything was written for it.
type unread struct{ error }

// settled is entry, tried again while the name keeps changing.
func (w *walk) settled(s *spot) (Entry, error) {
	for try := 1; ; try++ {
		s.lastTry = try == attempts
		entry, err := w.entry(s)
		why, failed := errors.AsType[unread](err)
		switch {
		case !failed:
			return entry, err
		case errors.Is(why.error, fs.ErrNotExist):
			return Entry{}, w.remove(s)
		case !errors.Is(why.error, errReplaced):
		case !s.lastTry:
			time.Sleep(time.Duration(try-1) * time.Millisecond)
			continue
		case w.Missed != nil:
			w.Missed(s.path)
		}
		return s.known, w.leaveOut(s.path, why.error)
	}
}

// leaveOut keeps one file from failing the whole archive, unless the fault is the
// host's or the disk's.
func (w *walk) leaveOut(at string, why error) error {
	err := fmt.Errorf("%s: %w", at, why)
	if errno, _ := errors.AsType[syscall.Errno](why); slices.Contains([]syscall.Errno{syscall.EIO, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}, errno) {
		return err
	}
	if !errors.Is(why, fs.ErrNotExist) {
		w.Unreadable = append(w.Unreadable, err)
	}
	return nil
}

func (w *walk) remove(s *spot) error {
	if s.known.Name == "" {
		return nil
	}
	return w.add(&tar.Header{Name: s.path, PAXRecords: map[string]string{removeRecord: "1"}}, nil)
}

// replacing returns what the layers hold of a spot, after removing it if that is
// of another kind.
func (w *walk) replacing(s *spot, kind fs.FileMode) (Entry, error) {
	if s.known.is(kind) {
		return s.known, nil
	}
	return Entry{}, w.remove(s)
}

func (w *walk) header(s *spot, kind byte, info fs.FileInfo) *tar.Header {
	return &tar.Header{Typeflag: kind, Name: w.secrets.Blot(s.path), Mode: int64(info.Mode().Perm()), ModTime: info.ModTime().Truncate(time.Second)}
}

// entry adds one name. An os.Root does follow links that stay inside it, so what
// was opened is compared with what was seen.
func (w *walk) entry(s *spot) (Entry, error) {
	seen, err := s.dir.Lstat(s.name)
	if err != nil {
		return Entry{}, unread{err}
	}
	switch seen.Mode().Type() {
	case fs.ModeSymlink:
		return w.link(s, seen)
	case fs.ModeDir:
		return w.inner(s, seen)
	case 0:
		if stamp := Stamp(seen); stamp != 0 && stamp == s.known.Stamp && !s.reported {
			return s.known, nil
		}
		file, err := s.dir.OpenFile(s.name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return Entry{}, unread{err}
		}
		defer file.Close()
		return w.file(s, file, seen)
	}
	return Entry{}, w.remove(s) // a socket, FIFO or device has no content to keep
}

func (w *walk) link(s *spot, seen fs.FileInfo) (Entry, error) {
	target, err := s.dir.Readlink(s.name)
	if err != nil {
		return Entry{}, unread{err}
	}
	entry := Entry{Name: s.name, Mode: fs.ModeSymlink, Sum: sum([]byte(target))}
	if known, err := w.replacing(s, fs.ModeSymlink); err != nil || known == entry {
		return known, err
	}
	header := w.header(s, tar.TypeSymlink, seen)
	header.Linkname = w.secrets.Blot(target)
	return entry, w.add(header, nil)
}

func (w *walk) inner(s *spot, seen fs.FileInfo) (Entry, error) {
	if strings.Count(s.path, "/") >= maxDepth {
		return Entry{}, unread{errors.New("it is nested too deeply")}
	}
	dir, err := s.dir.OpenRoot(s.name + "/.") // or it would wait on a FIFO
	if err != nil {
		return Entry{}, unread{err}
	}
	defer dir.Close()
	if opened, err := dir.Stat("."); err != nil || !os.SameFile(seen, opened) {
		return Entry{}, unread{errReplaced}
	}
	known, err := w.replacing(s, fs.ModeDir)
	entry := Entry{Name: s.name, Mode: fs.ModeDir | seen.Mode().Perm(), More: known.More}
	if err == nil && entry != known {
		header := w.header(s, tar.TypeDir, seen)
		header.Name += "/"
		err = w.add(header, nil)
	}
	if err != nil {
		return Entry{}, err
	}
	if known.Name == "" {
		s.places = nil
	}
	entries, changed, err := w.folder(dir, s.path, known.more().Entries, s.places)
	if changed {
		entry.More = &More{Entries: entries}
	}
	return entry, err
}
