package autohand

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// fetch makes a call whose result has T's fields in camel case.
func fetch[T any](ctx context.Context, c *Client, method string, request any) (result T, err error) {
	var answer struct {
		outcome
		Raw json.RawMessage
	}
	if err := c.send(method, request).decode(ctx, &answer.Raw); err != nil {
		return result, err
	}
	if json.Unmarshal(answer.Raw, &answer.outcome) == nil && answer.failure() != "" {
		return result, agent.Errorf(agent.ErrRejected, "the CLI refused %s: %s", method, answer.failure())
	}
	// Matching names loosely also ignores underscores.
	if err := jsonv2.Unmarshal(answer.Raw, &result, codec.Lenient, jsonv2.MatchCaseInsensitiveNames(true)); err != nil {
		return result, agent.Errorf(agent.ErrRejected, "the CLI's answer to %s is malformed: %v", method, err)
	}
	return result, nil
}

// Configure applies the settings that the CLI forgets when it exits. On a fresh
// process it skips those that have their defaults.
func (c *Client) Configure(ctx context.Context, spec agent.Spec, fresh bool) error {
	var errs []error
	if spec.PlanMode || !fresh {
		errs = append(errs, c.send("planModeSet", params{"enabled": spec.PlanMode}).Wait(ctx))
	}
	if spec.NoCompaction || !fresh {
		result, err := fetch[struct{ Enabled bool }](ctx, c, "setContextCompact", params{"enabled": !spec.NoCompaction})
		if err == nil && result.Enabled == spec.NoCompaction {
			err = agent.Errorf(agent.ErrRejected, "the CLI did not change its context compaction")
		}
		errs = append(errs, err)
	}
	if len(spec.EditorTools) > 0 || !fresh {
		tools := []params{}
		for _, tool := range spec.EditorTools {
			described := params{"name": tool.Name, "description": tool.Description, "serverName": tool.ServerName}
			if len(tool.InputSchema) > 0 {
				described["inputSchema"] = tool.InputSchema
			}
			tools = append(tools, described)
		}
		errs = append(errs, c.send("mcp.setVscodeTools", params{"tools": tools}).Wait(ctx))
	}
	return errors.Join(errs...)
}

// SetYolo sets the CLI's own yolo mode, by its older name only if the CLI lacks
// the present one. The CLI ignores the pattern and allows everything, so the
// runtime never calls this; it is for programs that use a Client alone.
func (c *Client) SetYolo(ctx context.Context, pattern string, timeout time.Duration) error {
	if timeout < time.Second {
		return agent.Errorf(agent.ErrInvalid, "the yolo timeout must be at least a second")
	}
	request := params{"pattern": pattern, "timeoutSeconds": int64(timeout / time.Second)}
	err := c.send("yoloSet", request).Wait(ctx)
	if errors.Is(err, errNoMethod) {
		err = c.send("yolo.set", request).Wait(ctx)
	}
	return err
}

// ToolRegistry lists the tools that were added to the CLI's own.
func (c *Client) ToolRegistry(ctx context.Context) (agent.ToolRegistry, error) {
	return fetch[agent.ToolRegistry](ctx, c, "getToolsRegistry", params{})
}

// ContextUsage reports how full the model's window is.
func (c *Client) ContextUsage(ctx context.Context) (agent.ContextUsage, error) {
	return fetch[agent.ContextUsage](ctx, c, "getContextUsage", params{})
}

// MCPServers lists the configured servers.
func (c *Client) MCPServers(ctx context.Context) ([]agent.MCPServerStatus, error) {
	result, err := fetch[struct{ Servers []agent.MCPServerStatus }](ctx, c, "mcp.listServers", params{})
	return result.Servers, err
}

// MCPTools lists the tools of the connected servers.
func (c *Client) MCPTools(ctx context.Context) ([]agent.MCPTool, error) {
	result, err := fetch[struct{ Tools []agent.MCPTool }](ctx, c, "mcp.listTools", params{})
	return result.Tools, err
}

// RecommendSkills asks the model about the project. Like UpdateSkills and
// GenerateSkill, it keeps the CLI from answering anything else meanwhile.
func (c *Client) RecommendSkills(ctx context.Context, deep bool) (agent.SkillAdvice, error) {
	return fetch[agent.SkillAdvice](ctx, c, "learn.recommend", params{"deep": deep})
}

// UpdateSkills generates anew the skills that were made for an older project.
func (c *Client) UpdateSkills(ctx context.Context) ([]agent.SkillUpdate, error) {
	result, err := fetch[struct{ Results []agent.SkillUpdate }](ctx, c, "learn.update", params{})
	return result.Results, err
}

// GenerateSkill has the model write a skill for the project, and returns its name.
func (c *Client) GenerateSkill(ctx context.Context, scope agent.SkillScope) (string, error) {
	result, err := fetch[struct{ SkillName string }](ctx, c, "learn.generate", params{"scope": scope})
	return result.SkillName, err
}

// guardedMethods start the names of the methods that would run something
// undecided, show credentials, or change the conversation or its settings
// behind the host's back.
var guardedMethods = strings.Fields(`prompt abort reset step answer permission directoryaccess changes yolo
	session getsession browser automode autoresearch goal.create goal.update goal.queue goal.start
	modelset planmode setcontext applyflag reload setup login learn installskill skills.install
	mcp.set mcp.toggle mcp.reconnect mcp.invoke mcp.getserverconfigs`)

// CheckRaw refuses a raw call that is malformed, or would get round the host.
func CheckRaw(method string, parameters json.RawMessage) error {
	name := strings.ToLower(strings.TrimPrefix(method, namespace))
	var members map[string]json.RawMessage
	switch {
	case name == "" || len(name) > agent.MaxNameBytes:
		return agent.Errorf(agent.ErrInvalid, "%.40q is not a method's name", method)
	case len(parameters) > agent.MaxPromptBytes || len(parameters) > 0 && json.Unmarshal(parameters, &members) != nil:
		return agent.Errorf(agent.ErrInvalid, "the parameters must be a JSON object of at most %d MiB", agent.MaxPromptBytes>>20)
	case slices.ContainsFunc(guardedMethods, func(start string) bool { return strings.HasPrefix(name, start) }):
		return agent.Errorf(agent.ErrDenied, "%s would get round policy or supervision; use the session's typed call", method)
	}
	return nil
}

// Raw calls a method by its name, with or without "autohand.".
func (c *Client) Raw(ctx context.Context, method string, parameters json.RawMessage) (result json.RawMessage, err error) {
	if err := CheckRaw(method, parameters); err != nil {
		return nil, err
	}
	if len(parameters) == 0 {
		parameters = []byte("{}")
	}
	err = c.send(strings.TrimPrefix(method, namespace), parameters).decode(ctx, &result)
	return result, err
}
