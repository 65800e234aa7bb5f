package supervisor

import (
	"context"
	"io"
	"os"
	"sync"
	"time"
)

// maxSpool bounds the output that no host has committed. Past it the program waits.
const maxSpool = 256 << 20

// spool is a program's output, numbered by its offsets. The file is not synced:
// it has to outlive the host, not the machine.
type spool struct {
	file  *os.File
	limit int64

	mu        sync.Mutex
	changed   sync.Cond
	size      int64
	committed int64
	ended     bool
	// draining lifts the limit once the program is gone, or its output could never end.
	draining bool
	// tail is the end of the file, which spares a reader that keeps up a system call.
	tail []byte
}

func newSpool(file *os.File, limit int64) *spool {
	s := &spool{file: file, limit: limit}
	s.changed.L = &s.mu
	return s
}

func (s *spool) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
	s.changed.Broadcast()
}

// fill copies the program's output until it ends.
func (s *spool) fill(output io.Reader) {
	defer s.update(func() { s.ended = true })
	buffer, spare := make([]byte, 128<<10), make([]byte, 128<<10)
	for offset := int64(0); ; buffer, spare = spare, buffer {
		n, err := output.Read(buffer)
		for n > 0 {
			if _, err := s.file.WriteAt(buffer[:n], offset); err == nil {
				break
			}
			time.Sleep(time.Second) // the disk is full, and nothing may be skipped
		}
		offset += int64(n)
		s.update(func() { s.size, s.tail = offset, buffer[:n] })
		if err != nil {
			return
		}
		s.mu.Lock()
		for s.size-s.committed > s.limit && !s.draining {
			s.changed.Wait()
		}
		s.mu.Unlock()
	}
}

// drain takes the rest of the output, whatever has been committed.
func (s *spool) drain() { s.update(func() { s.draining = true }) }

// commit gives back the space of what a host has stored.
func (s *spool) commit(offset int64) {
	s.update(func() {
		if offset = min(offset, s.size); offset > s.committed {
			s.committed = offset
			freeSpace(s.file, offset)
		}
	})
}

// follow reads from an offset until the output or ctx ends.
func (s *spool) follow(ctx context.Context, offset int64) io.Reader {
	context.AfterFunc(ctx, func() { s.update(func() {}) })
	return &follower{s, ctx, offset}
}

type follower struct {
	*spool
	ctx    context.Context
	offset int64
}

func (f *follower) Read(buffer []byte) (n int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for f.offset >= f.size && !f.ended && f.ctx.Err() == nil {
		f.changed.Wait()
	}
	switch behind := f.size - f.offset; {
	case behind <= 0 || f.ctx.Err() != nil:
		return 0, io.EOF
	case behind <= int64(len(f.tail)):
		n = copy(buffer, f.tail[int64(len(f.tail))-behind:])
	default:
		n, err = f.file.ReadAt(buffer[:min(behind, int64(len(buffer)))], f.offset)
	}
	f.offset += int64(n)
	return n, err
}
