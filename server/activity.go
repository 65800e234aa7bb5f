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
		local := func() (agent.Page[api.Activity], error) { return whole(s.observer.Activity(c.tenant, step), nil) }
		if !c.fleet {
			return local()
		}
		parts, missing, err := gather(s, c, c.request.URL.RequestURI(), local)
		if err != nil {
			return page, err
		}
		for _, other := range parts[1:] {
			addActivity(parts[0].value.Items, other.value.Items, step)
		}
		return agent.Page[api.Activity]{Items: parts[0].value.Items, Missing: missing}, nil
	})
}

// addActivity goes by the time, since another node may be a step ahead or behind.
func addActivity(sum, more []api.Activity, step time.Duration) {
	for _, one := range more {
		if i := int(one.Start.Sub(sum[0].Start) / step); i >= 0 && i < len(sum) {
			sum[i].Turns += one.Turns
			sum[i].Tokens += one.Tokens
			sum[i].Restarts += one.Restarts
		}
	}
}
