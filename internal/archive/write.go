// Package archive writes and extracts gzipped tar files of folders that someone
// untrusted can change. Neither direction follows a link.
package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"syscall"
	"time"
)

const (
	// maxDepth bounds the descriptors that a walk holds.
	maxDepth = 256
	// A file up to wholeBytes is read again if it changes while it is read.
	wholeBytes = 1 << 20
	attempts   = 5
)

var errReplaced = errors.New("it keeps being replaced")

// Writer makes an archive. Extract refuses one that was not closed, so after an
// error, just drop it.
type Writer struct {
	// Unreadable has an error for each file or folder that Tree had to leave out.
	Unreadable []error

	ctx context.Context
	zip *gzip.Writer
	tar *tar.Writer
}

// NewWriter returns a Writer that fails once ctx has ended.
func NewWriter(ctx context.Context, to io.Writer) *Writer {
	zip, _ := gzip.NewWriterLevel(to, gzip.BestSpeed) // only a bad level fails
	return &Writer{ctx: ctx, zip: zip, tar: tar.NewWriter(zip)}
}

// Close completes the archive.
func (w *Writer) Close() error {
	if err := w.tar.Close(); err != nil {
		return err
	}
	return w.zip.Close()
}

// Bytes adds a file that only its owner can read.
func (w *Writer) Bytes(name string, content []byte) error {
	return w.add(&tar.Header{Name: name, Mode: 0o600, ModTime: time.Now(), Size: int64(len(content))}, bytes.NewReader(content))
}

func (w *Writer) add(header *tar.Header, content io.Reader) error {
	if err := w.tar.WriteHeader(header); err != nil || header.Size == 0 {
		return err
	}
	// The header has promised a size, which a file that shrinks must still fill.
	_, err := io.CopyN(w.tar, interruptible{w.ctx, io.MultiReader(content, zeros{})}, header.Size)
	return err
}

type zeros struct{}

func (zeros) Read(buffer []byte) (int, error) {
	clear(buffer)
	return len(buffer), nil
}

// Tree adds what dir holds, under a name, or with "." at the top. It takes files,
// folders and links, which may change or vanish meanwhile. If skip is not nil, it
// is given each path relative to dir, and leaves out a folder with all it holds.
func (w *Writer) Tree(name, dir string, skip func(path string) bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if skip == nil {
		skip = func(string) bool { return false }
	}
	return walk{w, name, skip}.folder(root, ".", 0)
}

type walk struct {
	*Writer
	top  string
	skip func(string) bool
}

func (w walk) folder(dir *os.Root, at string, depth int) error {
	self, err := dir.Open(".")
	if err != nil {
		return w.leaveOut(at, err)
	}
	names, err := self.Readdirnames(-1)
	if self.Close(); err != nil {
		return w.leaveOut(at, err)
	}
	slices.Sort(names)
	for _, name := range names {
		if w.skip(path.Join(at, name)) {
			continue
		}
		err := errReplaced
		for try := 1; try <= attempts && errors.Is(err, errReplaced); try++ {
			err = w.entry(dir, path.Join(at, name), depth, try == attempts)
		}
		if errors.Is(err, errReplaced) {
			err = w.leaveOut(path.Join(at, name), err)
		}
		if err := cmp.Or(err, context.Cause(w.ctx)); err != nil {
			return err
		}
	}
	return nil
}

// leaveOut keeps one file from failing the whole archive, unless the fault is the
// host's or the disk's.
func (w walk) leaveOut(at string, why error) error {
	err := fmt.Errorf("%s: %w", path.Join(w.top, at), why)
	if errno, _ := errors.AsType[syscall.Errno](why); slices.Contains([]syscall.Errno{syscall.EIO, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}, errno) {
		return err
	}
	if !errors.Is(why, fs.ErrNotExist) {
		w.Unreadable = append(w.Unreadable, err)
	}
	return nil
}

// entry adds one name. An os.Root does follow links that stay inside it, so what
// was opened is compared with what was seen.
func (w walk) entry(dir *os.Root, at string, depth int, lastTry bool) error {
	name := path.Base(at)
	seen, err := dir.Lstat(name)
	if err != nil {
		return w.leaveOut(at, err)
	}
	header := &tar.Header{Name: path.Join(w.top, at), Mode: int64(seen.Mode().Perm()), ModTime: seen.ModTime()}
	switch seen.Mode().Type() {
	case fs.ModeSymlink:
		if header.Linkname, err = dir.Readlink(name); err != nil {
			return w.leaveOut(at, err)
		}
		header.Typeflag = tar.TypeSymlink
		return w.add(header, nil)
	case fs.ModeDir:
		if depth == maxDepth {
			return w.leaveOut(at, errors.New("it is nested too deeply"))
		}
		inner, err := dir.OpenRoot(name + "/.") // or it would wait on a FIFO
		if err != nil {
			return w.leaveOut(at, err)
		}
		defer inner.Close()
		if opened, err := inner.Stat("."); err != nil || !os.SameFile(seen, opened) {
			return errReplaced
		}
		header.Typeflag, header.Name = tar.TypeDir, header.Name+"/"
		if err := w.add(header, nil); err != nil {
			return err
		}
		return w.folder(inner, at, depth+1)
	case 0:
		file, err := dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return w.leaveOut(at, err)
		}
		defer file.Close()
		return w.file(header, file, seen, lastTry)
	}
	return nil // a socket, FIFO or device has no content to keep
}

func (w walk) file(header *tar.Header, file *os.File, seen fs.FileInfo, lastTry bool) error {
	before, err := file.Stat()
	if err != nil || !os.SameFile(seen, before) || !before.Mode().IsRegular() {
		return errReplaced
	}
	if header.Size = before.Size(); header.Size > wholeBytes {
		return w.add(header, file)
	}
	content := make([]byte, header.Size)
	n, err := file.ReadAt(content, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if after, err := file.Stat(); !lastTry && (err != nil || after.Size() != int64(n) || !after.ModTime().Equal(before.ModTime())) {
		return errReplaced
	}
	header.Size = int64(n)
	return w.add(header, bytes.NewReader(content))
}

// interruptible fails once ctx has ended.
type interruptible struct {
	ctx context.Context
	io.Reader
}

func (r interruptible) Read(buffer []byte) (int, error) {
	if err := context.Cause(r.ctx); err != nil {
		return 0, err
	}
	return r.Reader.Read(buffer)
}
