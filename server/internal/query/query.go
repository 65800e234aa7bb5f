// Package query holds the parameters that several routes share. They are apart
// because huma looks into an embedded type only if its name is exported.
package query

import (
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/suggest"
)

// Paging selects a page of a list.
type Paging struct {
	After string `query:"after" doc:"The next of the page before"`
	Limit int    `query:"limit" minimum:"1" maximum:"1000" doc:"The default is 100"`
}

// Page returns the runtime's form.
func (p Paging) Page() agent.Paging { return agent.Paging(p) }

// Audit selects audit records.
type Audit struct {
	Session string    `query:"session"`
	Tool    string    `query:"tool"`
	Since   time.Time `query:"since" doc:"Inclusive"`
	Until   time.Time `query:"until" doc:"Exclusive"`
}

// Filter returns the runtime's form.
func (q Audit) Filter(page agent.Paging) agent.AuditFilter {
	return agent.AuditFilter{Session: q.Session, Tool: q.Tool, Since: q.Since, Until: q.Until, Paging: page}
}

// Stream selects events.
type Stream struct {
	After  string   `query:"after" doc:"A cursor, or latest. The default is the oldest retained event"`
	Resume string   `header:"Last-Event-ID" doc:"A cursor, which overrides after"`
	Follow bool     `query:"follow" default:"true" doc:"With false, the stream ends when it has caught up"`
	Kinds  []string `query:"kinds" doc:"Kinds such as turn.finished, or groups such as approval"`
}

// Wanted returns the kinds that were asked for, or nil for all.
func (q Stream) Wanted() (kinds map[agent.Kind]bool, err error) {
	if len(q.Kinds) == 0 {
		return nil, nil
	}
	kinds, known := map[agent.Kind]bool{}, agent.Kinds()
	for _, name := range q.Kinds {
		var others []string
		for _, kind := range known {
			if group, _, _ := strings.Cut(string(kind), "."); name == group || name == string(kind) {
				kinds[kind] = true
			} else {
				others = append(others, string(kind))
			}
		}
		if len(others) == len(known) {
			return nil, agent.Errorf(agent.ErrInvalid, "there is no kind of event %.100q%s", name, suggest.Hint(name, others))
		}
	}
	return kinds, nil
}
