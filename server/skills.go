package server

import (
	"net/http"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
)

type skillPath struct {
	Skill string `path:"skill"`
}

func (s *Server) skillRoutes() {
	handle(s, viewer("GET /v1/skills", "List the library's skills"), func(c call, _ *nothing) (agent.Page[agent.Skill], error) {
		return whole(c.tenant.Library().List(c))
	})
	handle(s, admin("POST /v1/skills", "Add a library skill").answers(http.StatusCreated), func(c call, in *body[api.SkillFile]) (agent.Skill, error) {
		return c.tenant.Library().Put(c, in.Body.Content)
	})
	perform(s, admin("DELETE /v1/skills/{skill}", "Remove a library skill"), func(c call, in *skillPath) error {
		return c.tenant.Library().Remove(c, in.Skill)
	})

	handle(s, viewer("GET ~/skills", "List a session's skills"), func(c call, _ *nothing) (agent.Page[agent.Skill], error) {
		return whole(c.session.Skills().List(c))
	})
	handle(s, operator("POST ~/skills", "Install a skill").answers(http.StatusCreated), func(c call, in *body[api.Name]) (agent.Skill, error) {
		return c.session.Skills().Install(c, in.Body.Name)
	})
	handle(s, operator("POST ~/skills/recommend", "Recommend skills"), func(c call, in *body[*api.SkillSurvey]) (agent.SkillAdvice, error) {
		return c.session.Skills().Recommend(c, given(in.Body).Deep)
	})
	handle(s, operator("POST ~/skills/update", "Update skills"), func(c call, _ *noFields) (agent.Page[agent.SkillUpdate], error) {
		return whole(c.session.Skills().Update(c))
	})
	handle(s, operator("POST ~/skills/generate", "Generate a skill"), func(c call, in *body[api.SkillOrder]) (agent.Skill, error) {
		return c.session.Skills().Generate(c, in.Body.Scope)
	})
}
