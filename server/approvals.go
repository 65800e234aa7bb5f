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
	handle(s, viewer("GET /v1/approvals", "List approvals"), func(c call, in *approvalQuery) (agent.Page[agent.Approval], error) {
		return c.tenant.Approvals().List(c, agent.ApprovalFilter{Session: in.Session, All: in.All, Paging: in.Page()})
	})
	handle(s, viewer("GET /v1/approvals/{id}", "Get an approval"), func(c call, in *idPath) (agent.Approval, error) {
		return c.tenant.Approvals().Get(c, in.ID)
	})
	handle(s, operator("POST /v1/approvals/{id}/decision", "Decide an approval"), func(c call, in *decisionInput) (agent.Approval, error) {
		return c.tenant.Approvals().Decide(c, in.ID, in.Body.Decision())
	})
	handle(s, viewer("GET /v1/grants", "List grants"), func(c call, in *query.Paging) (agent.Page[agent.Grant], error) {
		return c.tenant.Approvals().Grants(c, in.Page())
	})
	perform(s, admin("DELETE /v1/grants/{id}", "Revoke a grant"), func(c call, in *idPath) error { return c.tenant.Approvals().Revoke(c, in.ID) })
}
