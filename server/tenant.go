package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/drover-runtime/drover/agent"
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
	perform(s, admin("DELETE /v1/tenant", "Delete the tenant"), func(c call, in *confirmQuery) error {
		if in.Confirm != c.Tenant {
			return agent.Errorf(agent.ErrInvalid, "confirm must be your tenant's name, %s", c.Tenant)
		}
		// Tokens go last, so that a deletion that fails can be asked for again.
		ctx := context.WithoutCancel(c)
		if err := s.config.Runtime.DeleteTenant(ctx, c.Tenant); err != nil || s.config.Tokens == nil {
			return err
		}
		all, err := s.config.Tokens.List(ctx, c.Tenant)
		for _, token := range all {
			err = errors.Join(err, s.config.Tokens.Revoke(ctx, c.Tenant, token.ID))
		}
		s.Recheck()
		return err
	})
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
