package server

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/cursor"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/query"
	"github.com/drover-runtime/drover/server/internal/sse"
)

const (
	// rollCall is how often a merged stream looks for nodes that have joined or returned.
	rollCall = 250 * time.Millisecond
	// readAhead is how many events wait for a slow reader. The rest stay on disk.
	readAhead = 32
)

// news is a step in one node's share: an event, only a position, or its end.
type news struct {
	node  cursor.Node
	event agent.Event
	ended *mesh.Member
	err   error
}

// merger joins all nodes' shares of a tenant's stream, in the order of their arrival.
type merger struct {
	server *Server
	call   call
	query  query.Stream
	kinds  map[agent.Kind]bool
	out    *eventWriter

	at      cursor.Spread
	reading map[string]bool
	inbox   chan news
	work    sync.WaitGroup
}

func (s *Server) streamOfNodes(c call, q query.Stream, w http.ResponseWriter) error {
	latest := func(context.Context) (agent.Cursor, error) {
		sum, err := s.sumUp(c)
		return sum.Cursor, err
	}
	return s.writeStream(c, q, w, latest, func(ctx context.Context, out *eventWriter, start agent.Cursor, kinds map[agent.Kind]bool) error {
		at, isSpread := cursor.SpreadOf(start)
		switch era := s.era(c); {
		case start.IsZero():
			at.Era = era
		case !isSpread:
			return agent.Errorf(agent.ErrCursorExpired, "the cursor is not from this cluster's stream of the tenant: list again, and follow from latest")
		case era > at.Era:
			return errMoved
		}
		m := &merger{server: s, call: c, query: q, kinds: kinds, out: out, at: at, reading: map[string]bool{}, inbox: make(chan news, readAhead)}
		defer m.work.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		return m.run(ctx)
	})
}

func (m *merger) run(ctx context.Context) error {
	var tick <-chan time.Time
	if m.query.Follow {
		tick = time.Tick(rollCall)
	}
	var missing []string
	for m.enlist(ctx); len(m.reading) > 0; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
			m.enlist(ctx)
		case n := <-m.inbox:
			if n.ended == nil {
				m.pass(n)
			} else if delete(m.reading, n.ended.ID); n.err != nil && (n.ended.Local || !passing(n.err)) {
				return orCause(ctx, n.err)
			} else if n.err != nil && !m.query.Follow {
				missing = append(missing, n.ended.Name)
			}
			// Until it has begun, a stream that cannot be completed is still tried again.
			if len(m.inbox) == 0 && (m.out.begun() || m.query.Follow && n.ended == nil) {
				m.out.flush()
			}
		}
	}
	if slices.Sort(missing); missing != nil {
		return errMissing(missing)
	}
	return nil
}

func (m *merger) pass(n news) {
	at := cursor.Locate(n.event.Cursor)
	if m.at.Set(n.node, at); n.event.Kind == "" {
		m.out.skipTo(m.at.At(cursor.Position{}))
		return
	}
	n.event.Cursor = m.at.At(at)
	m.out.event(&n.event, true)
}

// enlist starts reading from the nodes that are not being read.
func (m *merger) enlist(ctx context.Context) {
	for _, node := range m.server.config.Mesh.Members() {
		if m.reading[node.ID] {
			continue
		}
		m.reading[node.ID] = true
		short := cursor.NodeOf(node.ID)
		from, read := cursor.Spread{Era: m.at.Era}.At(m.at.Of(short)), m.readPeer
		if node.Local {
			read = m.readHere
		}
		tell := func(n news) {
			select {
			case m.inbox <- n:
			case <-ctx.Done():
			}
		}
		m.work.Go(func() {
			tell(news{ended: &node, err: read(ctx, node, from, func(event agent.Event) { tell(news{node: short, event: event}) })})
		})
	}
}

func (m *merger) readHere(ctx context.Context, _ mesh.Member, at agent.Cursor, tell func(agent.Event)) error {
	options := following(m.query, func() { tell(agent.Event{Cursor: at}) })
	for event, err := range (share{m.server.config.Mesh, m.call.tenant}).after(ctx, at, options...) {
		if err != nil {
			return err
		}
		if at = event.Cursor; m.kinds == nil || m.kinds[event.Kind] {
			tell(event)
		}
	}
	return nil
}

func (m *merger) readPeer(ctx context.Context, node mesh.Member, from agent.Cursor, tell func(agent.Event)) error {
	if isGone(node) {
		return errGone(node)
	}
	ctx, release := while(ctx, node)
	defer release()
	query := url.Values{"after": {from.String()}, "follow": {strconv.FormatBool(m.query.Follow)}, "kinds": {strings.Join(m.query.Kinds, ",")}}
	response, _, err := m.server.get(ctx, m.call, node, "/v1/events?"+query.Encode())
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for frame, err := range sse.Frames(response.Body) {
		var event agent.Event
		switch {
		case err != nil:
		case string(frame.Name) == api.StreamEnd:
			return nil
		case string(frame.Name) == api.StreamProblem:
			return problemIn(node, bytes.NewReader(frame.Data))
		case len(frame.Data) > 0:
			err = json.Unmarshal(frame.Data, &event, codec.Lenient)
		default:
			err = event.Cursor.UnmarshalText(frame.ID)
		}
		if err != nil {
			return m.server.unreached(ctx, node, err)
		}
		tell(event)
	}
	return m.server.unreached(ctx, node, io.ErrUnexpectedEOF)
}
