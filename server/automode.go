package server

import (
	"context"
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/internal/query"
)

type waitQuery struct {
	Wait duration `query:"wait" doc:"Wait at most this long for it to end"`
}

type runPath struct {
	Run string `path:"run"`
}

type iterationQuery struct {
	Run string `path:"run"`
	query.Paging
}

func (s *Server) automodeRoutes() {
	handle(s, operator("POST ~/automode", "Start a run").answers(http.StatusAccepted), func(c call, in *body[agent.Automode]) (agent.RunInfo, error) {
		return c.session.Automode().Start(c, in.Body)
	})
	handle(s, viewer("GET ~/automode", "Get the latest run"), func(c call, in *waitQuery) (agent.RunInfo, error) {
		return await(s, c, in.Wait, c.session.Automode().Wait, c.session.Automode().Status)
	})
	steer := func(r route, action func(runtime.Automode, context.Context) error) {
		handle(s, r, func(c call, _ *noFields) (agent.RunInfo, error) {
			if err := action(c.session.Automode(), c); err != nil {
				return agent.RunInfo{}, err
			}
			return c.session.Automode().Status(c)
		})
	}
	steer(operator("POST ~/automode/pause", "Pause the run"), runtime.Automode.Pause)
	steer(operator("POST ~/automode/resume", "Resume the run"), runtime.Automode.Resume)
	steer(operator("POST ~/automode/cancel", "Cancel the run"), runtime.Automode.Cancel)

	handle(s, viewer("GET ~/runs", "List runs"), func(c call, in *query.Paging) (agent.Page[agent.RunInfo], error) {
		return c.session.Automode().List(c, in.Page())
	})
	handle(s, viewer("GET ~/runs/{run}", "Get a run"), func(c call, in *runPath) (agent.RunInfo, error) {
		return c.session.Automode().Get(c, in.Run)
	})
	handle(s, viewer("GET ~/runs/{run}/iterations", "List iterations"), func(c call, in *iterationQuery) (agent.Page[agent.Iteration], error) {
		return c.session.Automode().Log(c, in.Run, in.Page())
	})
}
