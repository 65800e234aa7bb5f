package server

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

type confirmQuery struct {
	Confirm string `query:"confirm" required:"true" doc:"The tenant's name"`
}

func (s *Server) tenantRoutes() {
	handle(s, viewer("GET /v1/me", "Get the caller"), func(c call, _ *nothing) (api.Identity, error) { return c.Identity, nil })
	handle(s, viewer("GET /v1/tenant", "Get the tenant"), func(c call, _ *nothing) (api.Tenant, error) { return s.sumUp(c) })
	perform(s, admin("DELETE /v1/tenant", "Delete the tenant"), s.deleteTenant)
	handle(s, viewer("GET /v1/nodes", "List nodes"), func(call, *nothing) (agent.Page[api.Node], error) {
		nodes := []api.Node{}
		if s.config.Mesh != nil {
			for _, member := range s.config.Mesh.Members() {
				nodes = append(nodes, member.Node)
			}
		}
		slices.SortFunc(nodes, func(a, b api.Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
		return whole(nodes, nil)
	})
}

func (s *Server) sumUp(c call) (api.Tenant, error) {
	local := func() (api.Tenant, error) {
		latest, cursorErr := s.latestHere(c)
		counts, err := c.tenant.Counts(c)
		return api.Tenant{
			Name: c.Tenant, Profiles: c.tenant.Profiles(), Quota: c.tenant.Quota(), Sessions: counts, Cursor: latest, Simulated: s.config.Simulated,
		}, errors.Join(cursorErr, err)
	}
	if !c.fleet {
		return local()
	}
	began := time.Now()
	parts, missing, err := gather(s, c, "/v1/tenant", local)
	if err != nil {
		return api.Tenant{}, err
	}
	sum := parts[0].value
	for _, other := range parts[1:] {
		for state, count := range other.value.Sessions {
			sum.Sessions[state] += count
		}
	}
	sum.Cursor, sum.Missing = s.latestOf(parts, began), missing
	return sum, nil
}

func (s *Server) deleteTenant(c call, in *confirmQuery) error {
	switch {
	case in.Confirm != c.Tenant:
		return agent.Errorf(agent.ErrInvalid, "confirm must be your tenant's name, %s", c.Tenant)
	case c.Tenant == runtime.DefaultTenant: // before it has lost its tokens
		return agent.Errorf(agent.ErrInvalid, "the default tenant cannot be deleted")
	}
	// Tokens go first, or a client that reconnects would make the tenant again.
	ctx := context.WithoutCancel(c)
	if keyring := s.config.Tokens; keyring != nil {
		all, err := keyring.List(ctx, c.Tenant)
		for _, token := range all {
			err = errors.Join(err, keyring.Revoke(ctx, c.Tenant, token.ID))
		}
		if s.Recheck(); err != nil {
			return err
		}
	}
	if s.config.Mesh != nil {
		return s.config.Mesh.DeleteTenant(ctx, c.Tenant)
	}
	return s.config.Runtime.DeleteTenant(ctx, c.Tenant)
}

func (s *Server) tokenRoutes() {
	keyring := s.config.Tokens
	if keyring == nil {
		return
	}
	handle(s, admin("GET /v1/tokens", "List tokens"), func(c call, _ *nothing) (agent.Page[api.Token], error) { return whole(keyring.List(c, c.Tenant)) })
	handle(s, admin("POST /v1/tokens", "Create a token").answers(http.StatusCreated), func(c call, in *body[api.NewToken]) (api.IssuedToken, error) {
		issued, err := keyring.Create(c, c.Tenant, in.Body)
		if err == nil {
			s.config.Logger.Info("token created", "tenant", c.Tenant, "token", issued.ID, "role", issued.Role, "by", c.Name)
		}
		return issued, err
	})
	perform(s, admin("DELETE /v1/tokens/{id}", "Revoke a token"), func(c call, in *idPath) error {
		if err := keyring.Revoke(c, c.Tenant, in.ID); err != nil {
			return err
		}
		s.config.Logger.Info("token revoked", "tenant", c.Tenant, "token", in.ID, "by", c.Name)
		s.Recheck()
		return nil
	})
}
