package runtime

import (
	"context"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/toolserver"
)

// Tool is a Go function that agents can call. List it in Config.Tools, and name
// it in a Spec's Tools.
type Tool struct {
	tool toolserver.Tool
	err  error
}

// NewTool makes a tool of a function. In is a struct, whose json and jsonschema
// tags describe the arguments to the model; the arguments are checked against it.
// The answer is sent as JSON, or as it is if it is a string. An error, a panic or
// no answer within 28 seconds is told to the agent. Open reports a tool that is not valid.
func NewTool[In, Out any](name, description string, run func(context.Context, In) (Out, error)) Tool {
	tool, err := toolserver.NewTool(name, description, run)
	return Tool{tool, err}
}

// SessionOf returns the tenant and session that a tool, decider, stop condition
// or invoker is being called for.
func SessionOf(ctx context.Context) (tenant, session string) {
	origin := actors.OriginOf(ctx)
	return origin.Tenant, origin.Session
}

// MCP is a session's MCP servers and tools.
type MCP struct{ session *Session }

// MCP returns the session's MCP controls.
func (s *Session) MCP() MCP { return MCP{s} }

// SetServers replaces the session's own servers, from the next turn.
func (m MCP) SetServers(ctx context.Context, servers []agent.MCPServer) error {
	if err := localOnly(ctx, true, "mcp_servers"); err != nil {
		return err
	}
	return m.session.configure(ctx, true, func(spec *agent.Spec) { spec.MCPServers = servers })
}

// SetTools replaces the Go tools that the agent is offered, from the next turn.
func (m MCP) SetTools(ctx context.Context, names []string) error {
	return m.session.configure(ctx, true, func(spec *agent.Spec) { spec.Tools = names })
}

// SetEditorTools replaces the VS Code tool descriptors. Config.Invoker answers
// their invocations.
func (m MCP) SetEditorTools(ctx context.Context, tools []agent.EditorTool) error {
	return m.session.configureLive(ctx, func(spec *agent.Spec) { spec.EditorTools = tools })
}

// Servers lists the servers as the CLI sees them, waking it if need be.
func (m MCP) Servers(ctx context.Context) ([]agent.MCPServerStatus, error) {
	return query(ctx, m.session, func(v actors.View) ([]agent.MCPServerStatus, error) { return v.Client.MCPServers(ctx) })
}

// Tools lists the connected servers' tools, waking the CLI if need be.
func (m MCP) Tools(ctx context.Context) ([]agent.MCPTool, error) {
	return query(ctx, m.session, func(v actors.View) ([]agent.MCPTool, error) { return v.Client.MCPTools(ctx) })
}
