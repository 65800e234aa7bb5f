package autohand

import (
	"encoding/json"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/drover-runtime/drover/agent"
)

// writeTimeout bounds a write to a CLI that has stopped reading.
const writeTimeout = time.Minute

// Link is the connection to a CLI's standard input and output.
type Link struct {
	In interface {
		io.WriteCloser
		SetWriteDeadline(time.Time) error
	}
	Out io.Reader
	// Offset is where in the CLI's whole output Out begins.
	Offset int64
}

// numbering is an input that remembers which commands have reached it.
type numbering interface {
	WriteNumbered(number uint64, line []byte) error
}

// Output is a run of the CLI's notifications, in order.
type Output struct {
	// Events have a Kind, a Time and Data.
	Events []agent.Event
	// Bytes is how much output they came from, and Offset where that ended.
	Bytes  int
	Offset int64
	// Overflow reports that a line longer than MaxLine was dropped.
	Overflow bool
}

// stream is the jsonrpc2.ObjectStream. It takes notifications off the wire
// itself and passes on only responses, because jsonrpc2 parses a notification
// four times and hangs up on any line that is not a message.
type stream struct {
	link      Link
	lines     lineReader
	sink      func(Output)
	responses [][]byte
	readErr   error

	// sending is held through each request, whose number is then number.
	sending sync.Mutex
	number  uint64

	greeted  chan struct{}
	greet    sync.Once
	startErr *jsonrpc2.Error // readable once the connection has ended
}

func (s *stream) ReadObject(v any) error {
	for {
		for len(s.responses) > 0 {
			response := s.responses[0]
			s.responses = s.responses[1:]
			if s.accept(response, v) {
				return nil
			}
		}
		if s.readErr != nil {
			return io.EOF
		}
		s.read()
	}
}

func (s *stream) read() {
	lines, err := s.lines.next()
	out := Output{Bytes: len(lines), Offset: s.lines.offset, Overflow: errors.Is(err, errLineTooLong)}
	if !out.Overflow {
		s.readErr = err
	}
	out.Events, s.responses = translate(lines, time.Now())
	if len(out.Events) == 0 && !out.Overflow {
		return
	}
	greeting := false
	for i := range out.Events {
		greeting = greeting || out.Events[i].Kind == agent.AgentStarted{}.Kind()
	}
	s.sink(out)
	if greeting {
		s.greet.Do(func() { close(s.greeted) })
	}
}

// accept decodes a response into v, unless it answers no call. jsonrpc2 would
// read a null ID as the ID zero.
func (s *stream) accept(response []byte, v any) bool {
	var head struct {
		ID    any
		Error *jsonrpc2.Error
	}
	if json.Unmarshal(response, &head) == nil {
		if _, ours := head.ID.(string); ours && json.Unmarshal(response, v) == nil {
			return true
		}
		if head.ID == nil && s.startErr == nil {
			s.startErr = head.Error
		}
	}
	s.sink(Output{Events: []agent.Event{noise(response, time.Now())}, Bytes: len(response), Offset: s.lines.offset})
	return false
}

func (s *stream) WriteObject(message any) error {
	line, err := json.Marshal(message)
	if err != nil {
		return err
	}
	if err := s.link.In.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return err
	}
	if in, ok := s.link.In.(numbering); ok {
		return in.WriteNumbered(s.number, append(line, '\n'))
	}
	_, err = s.link.In.Write(append(line, '\n'))
	return err
}

func (s *stream) Close() error { return s.link.In.Close() }
