package server

import (
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/query"
)

type conversationPath struct {
	Conversation string `path:"conversation"`
}

type messageQuery struct {
	Conversation string `query:"conversation" doc:"The default is the current one"`
	query.Paging
}

func (s *Server) conversationRoutes() {
	handle(s, viewer("GET ~/conversations", "List conversations"), func(c call, in *query.Paging) (agent.Page[agent.SavedSession], error) {
		return c.session.Saved().List(c, in.Page())
	})
	handle(s, viewer("GET ~/conversations/{conversation}", "Get a conversation"), func(c call, in *conversationPath) (agent.SavedSession, error) {
		return c.session.Saved().Get(c, in.Conversation)
	})
	handle(s, viewer("GET ~/messages", "List messages"), func(c call, in *messageQuery) (agent.Page[agent.Message], error) {
		return c.session.Saved().Messages(c, in.Conversation, in.Page())
	})
	change(s, operator("POST ~/reset", "Begin a new conversation"), func(c call, _ *noFields) error { return c.session.Saved().Reset(c) })
	change(s, operator("POST ~/attach", "Attach a conversation"), func(c call, in *body[api.Conversation]) error {
		return c.session.Saved().Attach(c, in.Body.ID)
	})

	handle(s, operator("POST ~/handoff", "Offer a handoff").answers(http.StatusCreated), func(c call, _ *noFields) (agent.Handoff, error) {
		return c.session.Handoff().Create(c)
	})
	change(s, operator("POST ~/handoff/attach", "Take a handoff"), func(c call, in *body[api.HandoffClaim]) error {
		switch {
		case in.Body.Latest == (in.Body.Token != ""):
			return agent.Errorf(agent.ErrInvalid, "give either a token or latest")
		case in.Body.Latest:
			return c.session.Handoff().AttachLatest(c)
		}
		return c.session.Handoff().Attach(c, in.Body.Token)
	})
}
