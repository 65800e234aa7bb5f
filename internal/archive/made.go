package archive

import (
	"archive/tar"
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"
)

// Up to syncEach entries are synced one by one. For more, it is quicker to sync
// the whole file system, although that waits for others' writes too.
const syncEach = 128

// made is what an extraction has put in its folder. Until the end, links exist
// only here, so that nothing is written through one, and folders are writable.
type made struct {
	root *os.Root
	top  *node
	// last is the folder of the previous entry, kept open for the next.
	last    place
	entries int
	buffer  []byte
}

type node struct {
	mode     fs.FileMode
	target   string
	children map[string]*node
}

// place is a name in an open folder.
type place struct {
	dir        *os.Root
	parent     *node
	name, path string
}

func (m *made) close() {
	if m.last.dir != nil {
		m.last.dir.Close()
	}
	m.root.Close()
}

// locate makes the folders above a path, and opens the last of them.
func (x *extraction) locate(name string) (place, error) {
	x.entries++
	if above := path.Dir(name); x.last.dir == nil || above != path.Dir(x.last.path) {
		parent, end := x.top, 0
		for part := range strings.SplitSeq(above, "/") {
			if part == "." {
				break
			}
			at := place{x.root, parent, part, name[:end+len(part)]}
			if end += len(part) + 1; parent.children[part] == nil {
				if err := cmp.Or(x.count(0), x.allowed(at.path)); err != nil {
					return at, err
				}
				if err := x.root.Mkdir(at.path, 0o700); err != nil {
					return at, err
				}
				at.set(&node{mode: fs.ModeDir | 0o700})
			}
			if parent = parent.children[part]; !parent.mode.IsDir() {
				return at, at.taken()
			}
		}
		dir, err := x.root.OpenRoot(above)
		if err != nil {
			return place{}, err
		}
		if x.last.dir != nil {
			x.last.dir.Close()
		}
		x.last = place{dir: dir, parent: parent}
	}
	x.last.name, x.last.path = path.Base(name), name
	return x.last, x.allowed(name)
}

func (x *extraction) allowed(name string) error {
	if name == "." || x.layers != nil && !x.layers.Allow(name) {
		return refusal(name, "does not belong in it")
	}
	return nil
}

func (p place) node() *node  { return p.parent.children[p.name] }
func (p place) taken() error { return &fs.PathError{Op: "make", Path: p.path, Err: syscall.EEXIST} }

func (p place) set(n *node) {
	if p.parent.children == nil {
		p.parent.children = map[string]*node{}
	}
	p.parent.children[strings.Clone(p.name)] = n // or it would keep the whole header
}

func (p place) remove() error {
	delete(p.parent.children, p.name)
	return p.dir.RemoveAll(p.name)
}

// put takes the name for a file or link. It may replace one of its own kind.
func (p place) put(n *node, replace bool) error {
	if old := p.node(); old != nil {
		if !replace || old.mode.Type() != n.mode.Type() {
			return p.taken()
		}
		if err := p.remove(); err != nil {
			return err
		}
	}
	n.target = strings.Clone(n.target)
	p.set(n)
	return nil
}

func (p place) folder(mode fs.FileMode) error {
	switch old := p.node(); {
	case old == nil:
		p.set(&node{mode: fs.ModeDir | mode})
		return p.dir.Mkdir(p.name, 0o700)
	case old.mode.IsDir():
		old.mode = fs.ModeDir | mode
		return nil
	}
	return p.taken()
}

func (x *extraction) create(at place, header *tar.Header, content io.Reader) error {
	if err := at.put(&node{}, x.layers != nil); err != nil {
		return err
	}
	file, err := at.dir.OpenFile(at.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return at.seal(file, header, x.fill(file, 0, header.Size, 0, content))
}

func (x *extraction) patch(at place, header *tar.Header, record string, content io.Reader) error {
	var offset, before, after int64
	if _, err := fmt.Sscanf(record, patchFormat, &offset, &before, &after); err != nil || offset < 0 || after < offset || header.Size > after-offset {
		return refusal(at.path, "has a patch that makes no sense")
	}
	if after > x.limit {
		return x.tooLarge()
	}
	if info, err := at.dir.Lstat(at.name); err != nil || !info.Mode().IsRegular() || info.Size() != before {
		return refusal(at.path, "has a patch that does not fit; a layer is missing or out of order")
	}
	if err := at.dir.Chmod(at.name, 0o600); err != nil {
		return err
	}
	file, err := at.dir.OpenFile(at.name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return at.seal(file, header, cmp.Or(x.fill(file, offset, offset+header.Size, before, content), file.Truncate(after)))
}

// fill writes a range of a file. Past its old size, blocks of zeros become holes.
func (x *extraction) fill(file *os.File, at, end, size int64, content io.Reader) error {
	for at < end {
		data := sized(&x.buffer, min(blockBytes, end-at))
		_, err := io.ReadFull(content, data)
		if err == nil && (at < size || at+blockBytes >= end || !blank(data)) {
			_, err = file.WriteAt(data, at)
		}
		if at += int64(len(data)); err != nil {
			return err
		}
	}
	return nil
}

// seal closes a file that was written, with the given outcome.
func (p place) seal(file *os.File, header *tar.Header, err error) error {
	// Build tools go by the times.
	return cmp.Or(err, file.Chmod(fs.FileMode(header.Mode).Perm()), file.Close(), p.dir.Chtimes(p.name, header.ModTime, header.ModTime))
}

// finish makes the links, gives folders their modes, and syncs.
func (x *extraction) finish() error {
	each := !canSyncAll || x.entries <= syncEach
	if err := x.complete(x.root, x.top, each); err != nil || each {
		return err
	}
	dir, err := x.root.Open(".")
	if err != nil {
		return err
	}
	return cmp.Or(syncAll(dir), dir.Close())
}

func (x *extraction) complete(dir *os.Root, folder *node, sync bool) error {
	for name, child := range folder.children {
		var err error
		switch {
		case child.mode.IsDir():
			var inner *os.Root
			if inner, err = dir.OpenRoot(name); err == nil {
				err = cmp.Or(x.complete(inner, child, sync), inner.Close())
			}
		case child.target != "":
			err = dir.Symlink(child.target, name)
		case sync:
			if file, closed := dir.Open(name); closed == nil { // its mode may forbid that
				err = cmp.Or(file.Sync(), file.Close())
			}
		}
		if err := cmp.Or(err, context.Cause(x.ctx)); err != nil {
			return err
		}
	}
	self, err := dir.Open(".")
	if err != nil {
		return err
	}
	if folder != x.top {
		err = self.Chmod(folder.mode.Perm())
	}
	if sync {
		_ = self.Sync() // not every file system can
	}
	return cmp.Or(err, self.Close())
}
