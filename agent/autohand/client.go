package autohand

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"strconv"
	"sync/atomic"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/drover-runtime/drover/agent"
)

// Client speaks to one CLI process. It is safe for concurrent use.
type Client struct {
	conn   *jsonrpc2.Conn
	stream *stream
	prefix string // keeps call IDs apart from those of an earlier host
	calls  *atomic.Uint64
	number uint64
}

var silent = log.New(io.Discard, "", 0)

// Connect starts reading the link, until its output ends. While sink blocks,
// nothing more is read.
func Connect(link Link, sink func(Output)) *Client {
	s := &stream{link: link, lines: lineReader{source: link.Out, limit: MaxLine, offset: link.Offset}, sink: sink, greeted: make(chan struct{})}
	return &Client{
		// The stream passes on no requests, so there is no handler.
		conn:   jsonrpc2.NewConn(context.Background(), s, nil, jsonrpc2.SetLogger(silent)),
		stream: s,
		calls:  new(atomic.Uint64),
		prefix: rand.Text()[:8] + "-",
	}
}

// Numbered returns a client whose requests carry a number, by which a link that
// outlives the host tells the next one which it has had.
func (c *Client) Numbered(number uint64) *Client {
	numbered := *c
	numbered.number = number
	return &numbered
}

// Done is closed once all of the CLI's output has been given to the sink.
func (c *Client) Done() <-chan struct{} { return c.conn.DisconnectNotify() }

// Ready waits for the CLI's greeting. After ErrCrashed, ask StartFailure why.
func (c *Client) Ready(ctx context.Context) error {
	select {
	case <-c.stream.greeted:
		return nil
	case <-c.Done():
		return agent.Errorf(agent.ErrCrashed, "the CLI exited before it was ready")
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Sent is a request that has been written. Requests reach the CLI in the order
// in which they were sent.
type Sent struct {
	method string
	waiter jsonrpc2.Waiter
	err    error
}

func (c *Client) send(method string, params any) Sent {
	id := jsonrpc2.ID{Str: c.prefix + strconv.FormatUint(c.calls.Add(1), 10), IsString: true}
	c.stream.sending.Lock()
	defer c.stream.sending.Unlock()
	c.stream.number = c.number
	waiter, err := c.conn.DispatchCall(context.Background(), namespace+method, params, jsonrpc2.PickID(id))
	return Sent{method, waiter, err}
}

// Err returns why the request could not be written, if it could not.
func (s Sent) Err() error { return s.err }

// Wait waits for the answer. It returns ErrRejected if the CLI refused, and
// ErrCrashed if it went away.
func (s Sent) Wait(ctx context.Context) error { return s.decode(ctx, &outcome{}) }

// outcome is how the CLI reports a failure without an RPC error.
type outcome struct {
	Success *bool
	Error   string
}

func (o *outcome) failure() string {
	if o.Success == nil || *o.Success {
		return ""
	}
	return cmp.Or(o.Error, "no reason given")
}

// errNoMethod is wrapped when the CLI does not have a method.
var errNoMethod = errors.New("no such method")

func (s Sent) decode(ctx context.Context, result any) error {
	var raw json.RawMessage
	err := s.err
	if err == nil {
		err = s.waiter.Wait(ctx, &raw)
	}
	refused := func(why string) error {
		return agent.Errorf(agent.ErrRejected, "the CLI refused %s: %s", s.method, why)
	}
	rpcErr, answered := errors.AsType[*jsonrpc2.Error](err)
	switch {
	case answered && rpcErr.Code == jsonrpc2.CodeMethodNotFound:
		return fmt.Errorf("%w: %w", refused(rpcErr.Message), errNoMethod)
	case answered:
		return refused(rpcErr.Message)
	case err != nil && ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		return agent.Errorf(agent.ErrCrashed, "the CLI went away during %s: %v", s.method, err)
	}
	if err := json.Unmarshal(raw, result); err != nil {
		return agent.Errorf(agent.ErrRejected, "the CLI's answer to %s is malformed: %v", s.method, err)
	}
	if o, ok := result.(interface{ failure() string }); ok && o.failure() != "" {
		return refused(o.failure())
	}
	return nil
}

// params is the parameters of a request.
type params map[string]any
