package server

import (
	"cmp"
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/query"
)

// keyed is a body that may be repeated safely.
type keyed[T any] struct {
	Key  string `header:"Idempotency-Key" doc:"In place of the body's idempotency_key"`
	Body T
}

// applyKey puts the header's key where the body has its own.
func (k keyed[T]) applyKey(inBody *string) error {
	if k.Key != "" && *inBody != "" && k.Key != *inBody {
		return agent.Errorf(agent.ErrInvalid, "the Idempotency-Key header and the body's idempotency_key differ")
	}
	*inBody = cmp.Or(k.Key, *inBody)
	return nil
}

// given is the value of an optional body.
func given[T any](body *T) (value T) {
	if body != nil {
		value = *body
	}
	return value
}

type sessionQuery struct {
	State  agent.State `query:"state"`
	Search string      `query:"search" maxLength:"256" doc:"Part of a name or an ID"`
	Newest bool        `query:"newest" doc:"Newest first"`
	query.Paging
}

type deleteQuery struct {
	Discard bool `query:"discard" doc:"Delete even work that was not collected"`
}

type diffQuery struct {
	Checkpoint string `query:"checkpoint" doc:"The default is the present content"`
}

func (s *Server) sessionRoutes() {
	handle(s, operator("POST /v1/sessions", "Create a session").answers(http.StatusCreated).resent(withKey), createSession)
	handle(s, viewer("GET /v1/sessions", "List sessions"), func(c call, in *sessionQuery) (agent.Page[agent.SessionInfo], error) {
		all := listing[agent.SessionInfo]{keys: byID(func(info agent.SessionInfo) string { return info.ID }), reverse: in.Newest}
		return all.read(s, c, in.Page(), func() (agent.Page[agent.SessionInfo], error) {
			return c.tenant.List(c, agent.SessionFilter{State: in.State, Search: in.Search, Newest: in.Newest, Paging: in.Page()})
		})
	})
	handle(s, viewer("GET ~", "Get a session"), func(c call, _ *nothing) (agent.SessionInfo, error) { return c.session.Info(c) })
	perform(s, admin("DELETE ~", "Delete a session"), func(c call, in *deleteQuery) error {
		if in.Discard {
			return c.session.Discard(c)
		}
		return c.session.Delete(c)
	})

	change(s, operator("POST ~/abort", "Abort the oldest turn"), func(c call, _ *noFields) error { return c.session.Abort(c) })
	change(s, operator("POST ~/wake", "Wake a session"), func(c call, _ *noFields) error { return c.session.Wake(c) })
	change(s, operator("POST ~/hibernate", "Hibernate a session"), func(c call, _ *noFields) error { return c.session.Hibernate(c) })
	change(s, operator("POST ~/stop", "Stop a session"), func(c call, _ *noFields) error { return c.session.Stop(c) })
	change(s, operator("POST ~/revive", "Revive a session"), func(c call, _ *noFields) error { return c.session.Revive(c) })
	handle(s, operator("POST ~/fork", "Fork a session").answers(http.StatusCreated), func(c call, in *body[*api.Name]) (agent.SessionInfo, error) {
		fork, err := c.session.Fork(c, given(in.Body).Name)
		if err != nil {
			return agent.SessionInfo{}, err
		}
		return fork.Info(c)
	})

	handle(s, viewer("GET ~/diff", "Get the workspace's diff"), func(c call, in *diffQuery) (agent.Diff, error) {
		return c.session.Workspace().DiffAt(c, in.Checkpoint)
	})
	perform(s, operator("POST ~/diff/collected", "Mark a diff as collected"), func(c call, in *body[api.Checkpoint]) error {
		return c.session.Workspace().Collected(c, in.Body.Checkpoint)
	})
}

func createSession(c call, in *keyed[*api.NewSession]) (agent.SessionInfo, error) {
	wanted, create := given(in.Body), c.tenant.Start
	if err := in.applyKey(&wanted.Key); err != nil {
		return agent.SessionInfo{}, err
	}
	if wanted.Hibernated {
		create = c.tenant.Create
	}
	session, err := create(c, wanted.Spec())
	if err != nil {
		return agent.SessionInfo{}, err
	}
	return session.Info(c)
}
