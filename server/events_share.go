package server

import (
	"context"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/cursor"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

var errMoved = agent.Errorf(agent.ErrCursorExpired,
	"the cursor has expired, because a session changed nodes: list again, and follow from latest; a session's own stream survives moves")

// share is this node's part of a tenant's stream.
type share struct {
	mesh   mesh.Mesh
	tenant *runtime.Tenant
}

// after yields events until the cursor's era is over. A session that arrives has
// its journal written anew to this node's log, where it would pass for news.
func (s share) after(ctx context.Context, from agent.Cursor, options ...runtime.EventOption) runtime.Events {
	return func(yield func(agent.Event, error) bool) {
		spread, _ := cursor.SpreadOf(from)
		at, since := cursor.At(cursor.Locate(from)), time.Time{}
		if moment, ok := cursor.Locate(from).Time(); ok {
			at, since = agent.Cursor{}, moment
		}
		// read reports whether it stopped only because the era that this node knew of ended.
		read := func(lasts context.Context) bool {
			ctx, release := either(ctx, lasts, func() error { return errMoved })
			defer release()
			for event, err := range after(s.tenant)(ctx, at, options...) {
				if lasts.Err() != nil {
					return true
				}
				if at = event.Cursor; err == nil && event.Time.Before(since) {
					continue
				}
				if since = (time.Time{}); !yield(event, err) || err != nil {
					return false
				}
			}
			return lasts.Err() != nil
		}
		for { // more than once only if this node learns of the cursor's era late
			switch era, lasts := s.mesh.Era(s.tenant.Name()); {
			case era > spread.Era:
				yield(agent.Event{}, errMoved)
			case lasts.Err() != nil && s.stuck(era):
				yield(agent.Event{}, agent.Errorf(agent.ErrUnavailable, "a node no longer hears from its cluster"))
			case read(lasts):
				continue
			}
			return
		}
	}
}

func (s share) stuck(era int64) bool {
	now, _ := s.mesh.Era(s.tenant.Name())
	return now == era
}

// latestHere is the end of this node's log, and in a cluster, an era from before that.
func (s *Server) latestHere(c call) (agent.Cursor, error) {
	if s.config.Mesh == nil {
		return c.tenant.Latest(c)
	}
	spread := cursor.Spread{Era: s.era(c)}
	latest, err := c.tenant.Latest(c)
	return spread.At(cursor.Locate(latest)), err
}

// latestOf joins the nodes' latestHere. Those that gave none go by the time.
func (s *Server) latestOf(parts []part[api.Tenant], began time.Time) agent.Cursor {
	all, _ := cursor.SpreadOf(parts[0].value.Cursor)
	answers := map[string]cursor.Position{}
	for _, p := range parts {
		own, _ := cursor.SpreadOf(p.value.Cursor)
		all.Era, answers[p.node.ID] = min(all.Era, own.Era), cursor.Locate(p.value.Cursor)
	}
	for _, node := range s.config.Mesh.Members() {
		at, answered := answers[node.ID]
		if node.Local {
			at = answers[thisNode.ID]
		} else if !answered {
			at = cursor.Since(began)
		}
		all.Set(cursor.NodeOf(node.ID), at)
	}
	return all.At(cursor.Position{})
}
