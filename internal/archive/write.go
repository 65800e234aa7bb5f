// Package archive writes and extracts gzipped tar files of folders that someone
// untrusted can change. Neither direction follows a link.
package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"os"
	"sync"
	"time"
)

// An entry with one of these PAX records changes what an earlier layer made.
const (
	removeRecord = "DROVER.remove"
	// moveRecord holds the path that the entry had.
	moveRecord = "DROVER.move"
	// patchRecord holds where the content goes, and the file's size before and after.
	patchRecord = "DROVER.patch"
	patchFormat = "%d %d %d"
)

// Writer makes an archive. Extract refuses one that was not closed, so after an
// error, just drop it.
type Writer struct {
	// Unreadable has an error for each file or folder that had to be left out.
	Unreadable []error

	ctx context.Context
	zip *gzip.Writer
	// tar is nil in a Writer that only builds an Index.
	tar *tar.Writer
}

// Making a compressor takes longer than a small layer does.
var compressors = sync.Pool{New: func() any {
	zip, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // only a bad level fails
	return zip
}}

// NewWriter returns a Writer that fails once ctx has ended.
func NewWriter(ctx context.Context, to io.Writer) *Writer {
	zip := compressors.Get().(*gzip.Writer)
	zip.Reset(to)
	return &Writer{ctx: ctx, zip: zip, tar: tar.NewWriter(zip)}
}

// Discard returns a Writer that writes nothing, for the Index that Changes returns.
func Discard(ctx context.Context) *Writer { return &Writer{ctx: ctx} }

// Close completes the archive.
func (w *Writer) Close() error {
	if w.zip == nil {
		return nil
	}
	err := w.tar.Close()
	if err == nil {
		err = w.zip.Close()
	}
	if err == nil {
		w.zip.Reset(nil)
		compressors.Put(w.zip)
		w.zip = nil
	}
	return err
}

// Bytes adds a file that only its owner can read.
func (w *Writer) Bytes(name string, content []byte) error {
	return w.put(&tar.Header{Name: name, Mode: 0o600, ModTime: time.Now()}, content)
}

// Tree adds what dir holds, under a name, or with "." at the top. It takes files,
// folders and links, which may change or vanish meanwhile. If skip is not nil, it
// is given each path in the archive, and leaves out a folder with all it holds.
func (w *Writer) Tree(name, dir string, skip func(path string) bool) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return w.Copy(root, Scan{Name: name, Skip: skip}, nil)
}

func (w *Writer) put(header *tar.Header, content []byte) error {
	header.Size = int64(len(content))
	return w.add(header, bytes.NewReader(content))
}

func (w *Writer) add(header *tar.Header, content io.Reader) error {
	if w.tar == nil {
		return nil
	}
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
