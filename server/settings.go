package server

import (
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
)

func (s *Server) settingRoutes() {
	change(s, operator("PUT ~/model", "Set the model"), func(c call, in *body[api.Name]) error {
		return c.session.Settings().SetModel(c, in.Body.Name)
	})
	change(s, operator("PUT ~/plan-mode", "Set plan mode"), func(c call, in *body[api.Switch]) error {
		return c.session.Settings().SetPlanMode(c, in.Body.Enabled)
	})
	change(s, operator("PUT ~/compaction", "Set compaction"), func(c call, in *body[api.Switch]) error {
		return c.session.Settings().SetCompaction(c, in.Body.Enabled)
	})
	change(s, operator("PUT ~/budgets", "Set budgets"), func(c call, in *body[agent.Budgets]) error {
		return c.session.Settings().SetBudgets(c, in.Body)
	})
	change(s, operator("PUT ~/tools", "Set host tools"), func(c call, in *body[api.Tools]) error {
		return c.session.MCP().SetTools(c, in.Body.Tools)
	})
	change(s, operator("PUT ~/editor-tools", "Set editor tools"), func(c call, in *body[api.EditorTools]) error {
		return c.session.MCP().SetEditorTools(c, in.Body.Tools)
	})

	change(s, admin("PUT ~/policy", "Set the policy"), func(c call, in *body[agent.Policy]) error { return c.session.Policy().Set(c, in.Body) })
	change(s, admin("PUT ~/policy/mode", "Set the policy's mode"), func(c call, in *body[api.Mode]) error {
		return c.session.Policy().SetMode(c, in.Body.Mode)
	})
	change(s, admin("PUT ~/policy/yolo", "Set yolo"), func(c call, in *body[api.Yolo]) error {
		return c.session.Policy().SetYolo(c, in.Body.Pattern, in.Body.Timeout)
	})
	change(s, admin("DELETE ~/policy/yolo", "Clear yolo"), func(c call, _ *nothing) error { return c.session.Policy().ClearYolo(c) })

	// These only read, but they wake the CLI, which a viewer may not.
	handle(s, operator("GET ~/context", "Get context usage"), func(c call, _ *nothing) (agent.ContextUsage, error) {
		return c.session.Inspect().Context(c)
	})
	handle(s, operator("GET ~/tools", "Get the tool registry"), func(c call, _ *nothing) (agent.ToolRegistry, error) {
		return c.session.Inspect().Tools(c)
	})
	handle(s, operator("GET ~/mcp/servers", "List MCP servers"), func(c call, _ *nothing) (agent.Page[agent.MCPServerStatus], error) {
		return whole(c.session.MCP().Servers(c))
	})
	handle(s, operator("GET ~/mcp/tools", "List MCP tools"), func(c call, _ *nothing) (agent.Page[agent.MCPTool], error) {
		return whole(c.session.MCP().Tools(c))
	})
}
