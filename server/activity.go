package server

import (
	"cmp"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/observe"
)

type activityQuery struct {
	Step duration `query:"step" doc:"A multiple of 10s. The default is 1m"`
}

func (s *Server) activityRoutes() {
	handle(s, viewer("GET /v1/activity", "List the last hour's activity"), func(c call, in *activityQuery) (page agent.Page[api.Activity], err error) {
		step := cmp.Or(in.Step.Duration, time.Minute)
		if step%observe.Grain != 0 || step > observe.Memory {
			return page, agent.Errorf(agent.ErrInvalid, "step must be a multiple of %s, and at most an hour", observe.Grain)
		}
		return whole(s.observer.Activity(c.tenant, step), nil)
	})
}
