package api

import (
	"time"

	"github.com/drover-runtime/drover/agent"
)

// NewSession is the part of agent.Spec that a remote caller may choose. It is a
// list of its own so that a new field of Spec is not exposed by accident.
type NewSession struct {
	Name    string `json:"name,omitzero"`
	Profile string `json:"profile,omitzero"`
	// Workspace and AddDirs lie under the tenant's root, where relative paths start.
	Workspace string          `json:"workspace,omitzero"`
	AddDirs   []string        `json:"add_dirs,omitzero"`
	Isolation agent.Isolation `json:"isolation,omitzero"`
	Revision  string          `json:"revision,omitzero"`

	Model              string `json:"model,omitzero"`
	SystemPrompt       string `json:"system_prompt,omitzero"`
	AppendSystemPrompt string `json:"append_system_prompt,omitzero"`
	PlanMode           bool   `json:"plan_mode,omitzero"`
	NoCompaction       bool   `json:"no_compaction,omitzero"`

	// Skills are names in the tenant's library.
	Skills      []string           `json:"skills,omitzero"`
	Tools       []string           `json:"tools,omitzero"`
	EditorTools []agent.EditorTool `json:"editor_tools,omitzero"`

	Budgets       agent.Budgets  `json:"budgets,omitzero"`
	Policy        agent.Policy   `json:"policy,omitzero"`
	ReviewChanges bool           `json:"review_changes,omitzero"`
	Recovery      agent.Recovery `json:"recovery,omitzero"`
	QueueLimit    int            `json:"queue_limit,omitzero"`

	// Hibernated leaves the CLI to be started by the first prompt.
	Hibernated bool `json:"hibernated,omitzero"`
	// Key makes the request safe to repeat: the same key gives the same session.
	Key string `json:"idempotency_key,omitzero"`
}

// Spec returns the session's spec.
func (n NewSession) Spec() agent.Spec {
	return agent.Spec{
		Name: n.Name, Profile: n.Profile, Workspace: n.Workspace, AddDirs: n.AddDirs, Isolation: n.Isolation, Revision: n.Revision,
		Model: n.Model, SystemPrompt: n.SystemPrompt, AppendSystemPrompt: n.AppendSystemPrompt, PlanMode: n.PlanMode, NoCompaction: n.NoCompaction,
		Skills: n.Skills, Tools: n.Tools, EditorTools: n.EditorTools,
		Budgets: n.Budgets, Policy: n.Policy, ReviewChanges: n.ReviewChanges, Recovery: n.Recovery, QueueLimit: n.QueueLimit, Key: n.Key,
	}
}

// Answer is an agent.Decision without By, which is always the caller.
type Answer struct {
	Action     agent.Action `json:"decision" enum:"allow,deny"`
	Remember   agent.Scope  `json:"remember,omitzero" enum:"once,session,project,tenant"`
	Advice     string       `json:"advice,omitzero"`
	RunInstead string       `json:"run_instead,omitzero"`
	Selected   []string     `json:"selected,omitzero"`
	Reason     string       `json:"reason,omitzero"`
}

// Decision returns the answer as a decision.
func (a Answer) Decision() agent.Decision {
	return agent.Decision{Action: a.Action, Remember: a.Remember, Advice: a.Advice, RunInstead: a.RunInstead, Selected: a.Selected, Reason: a.Reason}
}

// Command is a slash command, such as "/review".
type Command struct {
	Line string `json:"line"`
}

// Name names a fork, a model or a skill.
type Name struct {
	Name string `json:"name,omitzero"`
}

// Switch turns a setting on or off.
type Switch struct {
	Enabled bool `json:"enabled"`
}

// Mode is a policy's mode.
type Mode struct {
	Mode agent.Mode `json:"mode"`
}

// Yolo approves what the pattern names until the timeout.
type Yolo struct {
	Pattern string        `json:"pattern"`
	Timeout time.Duration `json:"timeout"`
}

// Tools names the host's Go tools.
type Tools struct {
	Tools []string `json:"tools"`
}

// EditorTools describes tools that the host runs.
type EditorTools struct {
	Tools []agent.EditorTool `json:"tools"`
}

// Checkpoint names a workspace's content, as a diff does.
type Checkpoint struct {
	Checkpoint string `json:"checkpoint"`
}

// Conversation names a saved conversation.
type Conversation struct {
	ID string `json:"id"`
}

// HandoffClaim takes over a conversation, by its token or as the latest on offer.
type HandoffClaim struct {
	Token  string `json:"token,omitzero"`
	Latest bool   `json:"latest,omitzero"`
}

// SkillFile is a SKILL.md, front matter included.
type SkillFile struct {
	Content string `json:"content"`
}

// SkillSurvey asks which skills a project needs.
type SkillSurvey struct {
	Deep bool `json:"deep,omitzero"`
}

// SkillOrder asks the model to write a skill.
type SkillOrder struct {
	Scope agent.SkillScope `json:"scope" enum:"user,project"`
}
