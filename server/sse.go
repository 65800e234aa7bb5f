package server

import (
	"bytes"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

// batchBytes is how much is gathered for one write while a stream is behind.
const batchBytes = 64 << 10

// buffers are held only between flushes, so that an idle stream has none.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

// eventWriter writes server-sent events. It sends nothing, not even the status,
// before the first event or flush.
type eventWriter struct {
	w    http.ResponseWriter
	fail func(error)
	pace time.Duration

	mu      sync.Mutex // the heartbeat writes too
	pending *[]byte
	at      agent.Cursor
	pulse   *time.Timer // nil until the stream has begun
	over    bool
}

func newEventWriter(w http.ResponseWriter, at agent.Cursor, heartbeat time.Duration, fail func(error)) *eventWriter {
	return &eventWriter{w: w, at: at, pace: heartbeat, fail: fail}
}

func (e *eventWriter) begun() bool { return e.pulse != nil }

func (e *eventWriter) begin() {
	if !e.begun() {
		e.w.Header().Set("X-Accel-Buffering", "no") // or nginx holds events back
		e.pulse = time.AfterFunc(e.pace, e.beat)
		e.mark()
	}
}

func (e *eventWriter) buffer() *[]byte {
	if e.pending == nil {
		e.pending = buffers.Get().(*[]byte)
	}
	return e.pending
}

// mark tells the client where to resume, though it may have been sent no event.
func (e *eventWriter) mark() {
	b := e.buffer()
	if *b = append(*b, ":\n"...); !e.at.IsZero() {
		*b = append(*b, "id: "+e.at.String()+"\n"...)
	}
	*b = append(*b, '\n')
}

func (e *eventWriter) beat() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.over {
		e.mark()
		e.send()
		e.pulse.Reset(e.pace)
	}
}

func (e *eventWriter) event(event *agent.Event, wanted bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.begin()
	if e.at = event.Cursor; wanted {
		b := e.buffer()
		if *b = appendEvent(*b, event); len(*b) >= batchBytes {
			e.send()
		}
	}
}

// skipTo moves the place to resume, without beginning the stream.
func (e *eventWriter) skipTo(at agent.Cursor) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.at = at
}

func (e *eventWriter) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.begin()
	e.send()
}

func (e *eventWriter) end()               { e.last(api.StreamEnd, nothing{}) }
func (e *eventWriter) problem(p *problem) { e.last(api.StreamProblem, p) }

func (e *eventWriter) last(name string, data any) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.begin()
	b := e.buffer()
	*b = appendLast(*b, name, data)
	e.send()
	e.over = true
}

func (e *eventWriter) send() {
	b := e.pending
	if b == nil {
		return
	}
	if !e.over {
		_, err := e.w.Write(*b)
		if err == nil {
			err = http.NewResponseController(e.w).Flush()
		}
		if e.over = err != nil; e.over {
			e.fail(agent.Errorf(agent.ErrClosed, "the client cannot be written to: %v", err))
		}
	}
	if e.pending, *b = nil, (*b)[:0]; cap(*b) <= 4*batchBytes {
		buffers.Put(b)
	}
}

func (e *eventWriter) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.over = true; e.begun() {
		e.pulse.Stop()
	}
}

func appendLast(b []byte, name string, data any) []byte {
	return append(b, "event: "+name+"\ndata: "+string(codec.MustMarshal(data))+"\n\n"...)
}

// appendEvent spells an event as package codec would, without parsing its data.
func appendEvent(b []byte, e *agent.Event) []byte {
	b = append(b, "id: "...)
	start := len(b)
	b, _ = e.Cursor.AppendText(b)
	cursor := b[start:]
	b, _ = jsontext.AppendQuote(append(b, "\ndata: {\"session\":"...), e.Session)
	b = strconv.AppendUint(append(b, `,"seq":`...), e.Seq, 10)
	b = append(append(append(b, `,"cursor":"`...), cursor...), '"')
	if e.Turn != 0 {
		b = strconv.AppendUint(append(b, `,"turn":`...), uint64(e.Turn), 10)
	}
	b = e.Time.AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano)
	b, _ = jsontext.AppendQuote(append(b, `","kind":`...), e.Kind)
	b = append(b, `,"data":`...)
	switch data := []byte(e.Data); {
	case len(data) == 0:
		b = append(b, "null"...)
	case bytes.IndexByte(data, '\r') >= 0 || bytes.IndexByte(data, '\n') >= 0:
		// In JSON these are only white space, but here they would end the line.
		b = append(b, bytes.Join(bytes.FieldsFunc(data, func(r rune) bool { return r == '\r' || r == '\n' }), nil)...)
	default:
		b = append(b, data...)
	}
	return append(b, "}\n\n"...)
}
