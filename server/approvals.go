package server

import (
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/query"
)

type approvalQuery struct {
	Session string `query:"session"`
	All     bool   `query:"all" doc:"Include those that are no longer pending"`
	query.Paging
}

type idPath struct {
	ID string `path:"id"`
}

type decisionInput struct {
	ID   string `path:"id"`
	Body api.Answer
}

func (s *Server) approvalRoutes() {
	handle(s, viewer("GET /v1/approvals", "List approvals").at(filtersNode), func(c call, in *approvalQuery) (agent.Page[agent.Approval], error) {
		page, err := listing[agent.Approval]{keys: byID(func(a agent.Approval) string { return a.ID })}.read(s, c, in.Page(), func() (agent.Page[agent.Approval], error) {
			return c.tenant.Approvals().List(c, agent.ApprovalFilter{Session: in.Session, All: in.All, Paging: in.Page()})
		})
		if c.fleet {
			s.noteAskers(c.Tenant, page.Items...)
		}
		return page, err
	})
	handle(s, viewer("GET /v1/approvals/{id}", "Get an approval").at(approvalsNode), func(c call, in *idPath) (agent.Approval, error) {
		return c.tenant.Approvals().Get(c, in.ID)
	})
	handle(s, operator("POST /v1/approvals/{id}/decision", "Decide an approval").at(approvalsNode).resent(always), func(c call, in *decisionInput) (agent.Approval, error) {
		return c.tenant.Approvals().Decide(c, in.ID, in.Body.Decision())
	})
	handle(s, viewer("GET /v1/grants", "List grants"), func(c call, in *query.Paging) (agent.Page[agent.Grant], error) {
		return listing[agent.Grant]{keys: byID(func(g agent.Grant) string { return g.ID })}.read(s, c, in.Page(), func() (agent.Page[agent.Grant], error) {
			return c.tenant.Approvals().Grants(c, in.Page())
		})
	})
	perform(s, admin("DELETE /v1/grants/{id}", "Revoke a grant").at(grantsNode), func(c call, in *idPath) error { return c.tenant.Approvals().Revoke(c, in.ID) })
}
