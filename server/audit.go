package server

import (
	"net/http"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/internal/query"
)

type auditPageQuery struct {
	query.Audit
	query.Paging
}

type usageQuery struct {
	Since time.Time `query:"since" doc:"The default is 30 days ago"`
}

func (s *Server) auditRoutes() {
	handle(s, viewer("GET /v1/audit", "List audit records").at(filtersNode), func(c call, in *auditPageQuery) (agent.Page[agent.AuditRecord], error) {
		if s.config.Mesh != nil {
			return s.auditOfNodes(c, in.Filter(in.Page()))
		}
		return c.tenant.Audit().List(c, in.Filter(in.Page()))
	})
	produce[agent.AuditRecord](s, viewer("GET /v1/audit/export", "Export audit records").at(filtersNode), "application/jsonl", func(c call, in *query.Audit, w http.ResponseWriter) error {
		ctx, release, err := s.hold(c)
		if err != nil {
			return err
		}
		defer release()
		if c.fleet {
			c.Context = ctx
			return s.exportOfNodes(c, w, in.Filter(agent.Paging{}))
		}
		return c.tenant.Audit().Export(ctx, w, in.Filter(agent.Paging{}))
	})
	handle(s, viewer("GET /v1/usage", "List daily usage"), func(c call, in *usageQuery) (agent.Page[agent.Usage], error) {
		if in.Since.IsZero() {
			in.Since = time.Now().AddDate(0, 0, -30)
		}
		return whole(c.tenant.Usage(c, in.Since))
	})
}
