package archive

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// A file up to wholeBytes is read again if it changes while it is read. A patch
// ends once it is that large.
const wholeBytes = 1 << 20

// buffers are reused from file to file.
type buffers struct{ whole, block, run []byte }

func sized(buffer *[]byte, size int64) []byte {
	*buffer = slices.Grow((*buffer)[:0], int(size))[:size]
	return *buffer
}

func (w *walk) file(s *spot, file *os.File, seen fs.FileInfo) (Entry, error) {
	info, err := file.Stat()
	if err != nil || !os.SameFile(seen, info) || !info.Mode().IsRegular() {
		return Entry{}, unread{errReplaced}
	}
	entry := Entry{Name: s.name, Stamp: Stamp(info), Size: info.Size(), Time: uint32(info.ModTime().Unix()), Mode: info.Mode().Perm()}
	var content io.ReaderAt = file
	if entry.Size <= wholeBytes {
		whole := sized(&w.whole, entry.Size)
		n, err := file.ReadAt(whole, 0)
		if err != nil && !errors.Is(err, io.EOF) {
			return Entry{}, unread{err}
		}
		after, err := file.Stat()
		changing := err != nil || after.Size() != int64(n) || !after.ModTime().Equal(info.ModTime())
		if changing && !s.lastTry {
			return Entry{}, unread{errReplaced}
		}
		entry.Size, content = int64(n), bytes.NewReader(whole[:n])
	}
	header := w.header(s, tar.TypeReg, info)
	if w.plain {
		header.Size = entry.Size
		return Entry{}, w.add(header, w.secrets.Blotted(io.NewSectionReader(content, 0, entry.Size)))
	}
	known, err := w.replacing(s, 0)
	if err != nil {
		return Entry{}, err
	}
	p := patch{walk: w, header: *header, content: content, known: known, entry: entry, have: known.Size}
	if known.Name == "" {
		p.have = absent
	}
	err = p.write()
	w.linked = w.linked || p.wrote && info.Sys().(*syscall.Stat_t).Nlink > 1
	return p.entry, err
}

const absent = -1

// patch writes the blocks of a file that differ from what the layers hold.
type patch struct {
	*walk
	header       tar.Header
	content      io.ReaderAt
	known, entry Entry
	// have is the file's size in the layers, and at is where the run belongs.
	have, at int64
	wrote    bool
}

func (p *patch) write() error {
	p.run = p.run[:0]
	var blocks []Block
	for at, old := int64(0), p.known.more().Blocks; at < p.entry.Size; {
		was := uint64(0)
		if at == 0 {
			was = p.known.Sum
		} else if len(old) > 0 && old[0].At == at {
			was, old = old[0].Sum, old[1:]
		}
		now, err := p.compare(at, was)
		if err != nil {
			return err
		}
		if at == 0 {
			p.entry.Sum = now
		} else if now != 0 {
			blocks = append(blocks, Block{at, now})
		}
		if at += blockBytes; now == 0 {
			if at = p.pastHole(at); len(old) > 0 {
				at = min(at, old[0].At)
			}
		}
	}
	if p.entry.More = p.known.More; !slices.Equal(blocks, p.known.more().Blocks) {
		p.entry.More = &More{Blocks: slices.Clone(blocks)}
	}
	for len(p.run) > 0 || p.have != p.entry.Size || !p.wrote && (p.entry.Mode != p.known.Mode || p.entry.Time != p.known.Time) {
		if err := p.flush(); err != nil {
			return err
		}
	}
	return nil
}

// compare reads a block, adds what is new in it to the run, and returns its sum.
func (p *patch) compare(at int64, was uint64) (uint64, error) {
	data := sized(&p.block, min(blockBytes, p.entry.Size-at))
	n, err := p.content.ReadAt(data, at)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	clear(data[n:])
	now, before := sum(data), int(min(max(p.known.Size-at, 0), blockBytes))
	if before == len(data) && now == was {
		return now, context.Cause(p.ctx)
	}
	if before < len(data) && sum(data[:before]) == was {
		if at, data = at+int64(before), data[before:]; blank(data) {
			return now, context.Cause(p.ctx)
		}
	}
	if len(p.run) >= wholeBytes || len(p.run) > 0 && p.at+int64(len(p.run)) != at {
		if err := p.flush(); err != nil {
			return 0, err
		}
	}
	if len(p.run) == 0 {
		p.at = at
	}
	p.run = append(p.run, data...)
	return now, context.Cause(p.ctx)
}

// pastHole returns the first block from at on that may hold data.
func (p *patch) pastHole(at int64) int64 {
	file, isFile := p.content.(*os.File)
	if !isFile {
		return at
	}
	data, err := file.Seek(at, unix.SEEK_DATA)
	if errors.Is(err, syscall.ENXIO) {
		return p.entry.Size
	}
	return max(at, data-data%blockBytes)
}

// flush writes the run as the file, if it can stand for that, or else as a patch.
func (p *patch) flush() error {
	header, run := p.header, p.run
	p.run, p.wrote = p.run[:0], true
	if p.at == 0 && (p.have == absent || int64(len(run)) == p.entry.Size) {
		p.have = int64(len(run))
		return p.put(&header, run)
	}
	if p.have == absent {
		p.have = 0
		if err := p.put(&header, nil); err != nil {
			return err
		}
	}
	header.PAXRecords = map[string]string{patchRecord: fmt.Sprintf(patchFormat, p.at, p.have, p.entry.Size)}
	p.have = p.entry.Size
	return p.put(&header, run)
}
