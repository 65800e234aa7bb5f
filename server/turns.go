package server

import (
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/query"
)

type turnQuery struct {
	Turn agent.TurnID `path:"turn"`
	Wait duration     `query:"wait" doc:"Wait at most this long for it to end"`
}

type turnAction struct {
	Turn agent.TurnID `path:"turn"`
	Body *nothing
}

func (s *Server) turnRoutes() {
	handle(s, operator("POST ~/prompts", "Send a prompt").answers(http.StatusAccepted).takes(maxPromptBody).resent(withKey), func(c call, in *keyed[agent.Prompt]) (agent.TurnInfo, error) {
		if err := in.applyKey(&in.Body.Key); err != nil {
			return agent.TurnInfo{}, err
		}
		return c.describe(c.session.Send(c, in.Body))
	})
	handle(s, operator("POST ~/commands", "Send a slash command").answers(http.StatusAccepted), func(c call, in *body[api.Command]) (agent.TurnInfo, error) {
		return c.describe(c.session.Command(c, in.Body.Line))
	})
	handle(s, viewer("GET ~/turns", "List turns"), func(c call, in *query.Paging) (agent.Page[agent.TurnInfo], error) {
		return c.session.Turns(c, in.Page())
	})
	handle(s, viewer("GET ~/turns/{turn}", "Get a turn"), func(c call, in *turnQuery) (agent.TurnInfo, error) {
		turn := c.session.Turn(in.Turn)
		return await(s, c, in.Wait, turn.Wait, turn.Info)
	})
	handle(s, operator("POST ~/turns/{turn}/abort", "Abort a turn"), func(c call, in *turnAction) (agent.TurnInfo, error) {
		turn := c.session.Turn(in.Turn)
		return c.describe(turn, turn.Abort(c))
	})
}

func (c call) describe(turn *runtime.Turn, err error) (agent.TurnInfo, error) {
	if err != nil {
		return agent.TurnInfo{}, err
	}
	return turn.Info(c)
}
