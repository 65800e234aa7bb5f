package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

type confirmQuery struct {
	Confirm string `query:"confirm" required:"true" doc:"The tenant's name"`
}

func (s *Server) tenantRoutes() {
	handle(s, viewer("GET /v1/me", "Get the caller"), func(c call, _ *nothing) (api.Identity, error) { return c.Identity, nil })
	handle(s, viewer("GET /v1/tenant", "Get the tenant"), func(c call, _ *nothing) (api.Tenant, error) {
		cursor, cursorErr := c.tenant.Latest(c)
		counts, err := c.tenant.Counts(c)
		return api.Tenant{
			Name: c.Tenant, Profiles: c.tenant.Profiles(), Quota: c.tenant.Quota(), Sessions: counts, Cursor: cursor, Simulated: s.config.Simulated,
		}, errors.Join(cursorErr, err)
	})
	perform(s, admin("DELETE /v1/tenant", "Delete the tenant"), s.deleteTenant)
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
