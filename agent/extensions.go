package agent

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/internal/lazy"
)

// HostServer is the MCP server that holds the runtime's Go tools. In a policy,
// the tool "lookup" is "mcp__host__lookup".
const HostServer = "host"

// MaxExtensions bounds each of a session's lists of servers, tools and skills.
const MaxExtensions = 256

// MCPServer is a server whose tools the agent may call, under the session's
// policy. It has a Command or a URL. The values of Env and Headers are stored,
// but never shown again.
type MCPServer struct {
	Name    string            `json:"name"`
	Command string            `json:"command,omitzero"`
	Args    []string          `json:"args,omitzero"`
	Env     map[string]string `json:"env,omitzero"`
	URL     string            `json:"url,omitzero"`
	Headers map[string]string `json:"headers,omitzero"`
}

var toolName = lazy.Regexp(`^[a-zA-Z0-9-]+(_[a-zA-Z0-9-]+)*$`)

// CheckToolName refuses what cannot be part of an MCP tool's name.
func CheckToolName(name string) error {
	if len(name) > 48 || !toolName().MatchString(name) {
		return Errorf(ErrInvalid, "%.60q is not a name of up to 48 letters, digits, hyphens and single underscores", name)
	}
	return nil
}

func validateServers(servers []MCPServer) error {
	for i, server := range servers {
		if err := CheckToolName(server.Name); err != nil {
			return err
		}
		address, err := url.Parse(server.URL)
		// Policy ignores letter case, so names that differ only in it would share rules.
		sameName := func(other MCPServer) bool { return strings.EqualFold(other.Name, server.Name) }
		switch {
		case sameName(MCPServer{Name: HostServer}) || slices.ContainsFunc(servers[:i], sameName):
			return Errorf(ErrInvalid, "the MCP server name %q is taken", server.Name)
		case (server.Command == "") == (server.URL == ""):
			return Errorf(ErrInvalid, "MCP server %q needs either a command or a url", server.Name)
		case server.URL != "" && (err != nil || address.Host == "" || address.User != nil || address.Scheme != "http" && address.Scheme != "https"):
			return Errorf(ErrInvalid, "MCP server %q needs an http or https url, with any credentials in headers", server.Name)
		}
	}
	return nil
}

// MCPServerStatus is a server as the CLI sees it.
type MCPServerStatus struct {
	Name      string `json:"name"`
	Status    string `json:"status"`
	ToolCount int    `json:"tool_count"`
}

// EditorTool describes a tool that the host runs, as an editor extension does.
type EditorTool struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	ServerName  string          `json:"server_name"`
	InputSchema json.RawMessage `json:"input_schema,omitzero"`
}

// ToolRegistry lists the tools that were added to the CLI's own.
type ToolRegistry struct {
	Tools       []RegisteredTool `json:"tools"`
	Diagnostics []ToolDiagnostic `json:"diagnostics"`
}

// RegisteredTool is an entry of a ToolRegistry.
type RegisteredTool struct {
	Name             string `json:"name"`
	Description      string `json:"description"`
	Source           string `json:"source"`
	Scope            string `json:"scope,omitzero"`
	RequiresApproval bool   `json:"requires_approval,omitzero"`
	Disabled         bool   `json:"disabled,omitzero"`
}

// ToolDiagnostic says why a tool's file was not loaded.
type ToolDiagnostic struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

// ContextUsage is how many tokens of the model's window are taken, and by what.
type ContextUsage struct {
	SystemPrompt  int64 `json:"system_prompt"`
	Tools         int64 `json:"tools"`
	Messages      int64 `json:"messages"`
	MCPTools      int64 `json:"mcp_tools"`
	MemoryFiles   int64 `json:"memory_files"`
	Total         int64 `json:"total"`
	ContextWindow int64 `json:"context_window"`
	IsWarning     bool  `json:"is_warning"`
	IsCritical    bool  `json:"is_critical"`
}

// Skill is a reusable workflow. The agent takes it up when a prompt has $NAME.
type Skill struct {
	Name string `json:"name"`
	// Content is its SKILL.md, front matter included.
	Content string `json:"content"`
}

// SkillScope is where a generated skill goes.
type SkillScope string

// The scopes of a skill.
const (
	SkillScopeUser    SkillScope = "user"    // the session's own home
	SkillScopeProject SkillScope = "project" // the workspace, for all who work there
)

// SkillAdvice is the model's view of the skills that a project needs.
type SkillAdvice struct {
	ProjectSummary  string                `json:"project_summary"`
	Audit           []SkillFinding        `json:"audit"`
	Recommendations []SkillRecommendation `json:"recommendations"`
	GapAnalysis     string                `json:"gap_analysis,omitzero"`
}

// SkillFinding is an installed skill that is redundant, outdated or conflicting.
type SkillFinding struct {
	Skill  string `json:"skill"`
	Status string `json:"status"`
	Reason string `json:"reason"`
}

// SkillRecommendation is a community skill, with a score out of 100.
type SkillRecommendation struct {
	Slug   string  `json:"slug"`
	Score  float64 `json:"score"`
	Reason string  `json:"reason"`
}

// SkillUpdate is a generated skill that was "updated", "unchanged" or "failed".
type SkillUpdate struct {
	Name   string `json:"name"`
	Status string `json:"status"`
}
