package autohand

import (
	"bytes"
	"errors"
	"io"
	"sync"
)

// MaxLine is the longest message that the CLI may send.
const MaxLine = 64 << 20

const (
	idleBuffer = 2 << 10
	busyBuffer = 32 << 10
)

var (
	errLineTooLong = errors.New("line too long")
	busyBuffers    = sync.Pool{New: func() any { return new([busyBuffer]byte) }}
)

// lineReader hands out as many whole lines as have arrived. It holds a large
// buffer only while output keeps coming, so that idle sessions stay small.
type lineReader struct {
	source   io.Reader
	limit    int
	idle     [idleBuffer]byte
	buffer   []byte
	start    int  // of what has not been handed out
	busy     bool // the last read was too much for the idle buffer
	skipping bool // inside a line that is over the limit
	offset   int64
}

// next returns whole lines, valid until the next call. After errLineTooLong
// reading can go on.
func (r *lineReader) next() ([]byte, error) {
	for {
		r.makeRoom()
		old := len(r.buffer)
		n, err := r.source.Read(r.buffer[old:min(cap(r.buffer), old+busyBuffer)])
		r.buffer, r.busy = r.buffer[:old+n], old+n >= idleBuffer
		fresh := r.buffer[old:]
		first := bytes.IndexByte(fresh, '\n')
		switch {
		case r.skipping && first >= 0:
			r.skipping = false
			r.take(old + first + 1)
			if last := bytes.LastIndexByte(fresh, '\n'); last > first {
				return r.take(old + last + 1), nil
			}
		case r.skipping:
			r.take(len(r.buffer))
		case first >= 0:
			return r.take(old + bytes.LastIndexByte(fresh, '\n') + 1), nil
		case len(r.buffer) > r.limit:
			r.skipping = true
			r.take(len(r.buffer))
			return nil, errLineTooLong
		}
		if err != nil {
			return r.take(len(r.buffer)), err
		}
	}
}

func (r *lineReader) take(end int) []byte {
	taken := r.buffer[r.start:end]
	r.offset += int64(len(taken))
	r.start = end
	return taken
}

// makeRoom moves the unfinished line to the front of a buffer of fitting size.
func (r *lineReader) makeRoom() {
	old, rest := r.buffer, r.buffer[r.start:]
	switch {
	case len(rest) < idleBuffer && !r.busy:
		r.buffer = r.idle[:0]
	case len(rest) < busyBuffer && cap(old) != busyBuffer:
		r.buffer = busyBuffers.Get().(*[busyBuffer]byte)[:0]
	case len(rest) == cap(old):
		r.buffer = make([]byte, 0, min(4*len(rest), r.limit+1))
	case r.start == 0:
		return
	default:
		r.buffer = old[:0]
	}
	r.buffer, r.start = append(r.buffer, rest...), 0
	if cap(old) == busyBuffer && cap(r.buffer) != busyBuffer {
		busyBuffers.Put((*[busyBuffer]byte)(old[:busyBuffer]))
	}
}
