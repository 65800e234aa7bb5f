package agent

import (
	"encoding/json"
	"time"
)

// Mode says what happens to a tool call that no rule decides.
type Mode string

// The modes. "default" and "bypassPermissions" are understood as the first two.
const (
	ModeInteractive  Mode = "interactive"  // reads in the workspace pass; the rest asks
	ModeUnrestricted Mode = "unrestricted" // everything passes
	ModeRestricted   Mode = "restricted"   // reads in the workspace pass; the rest is denied
	ModeExternal     Mode = "external"     // as interactive, but a callback or webhook is asked
)

// Policy governs a session's tool calls. Deny always wins.
type Policy struct {
	// Mode defaults to interactive.
	Mode Mode `json:"mode,omitzero"`
	// Allow and Deny name tools or groups, each with an optional path pattern:
	// "read_file", "write", "mcp__tickets__*", "write:docs/**". When Allow is
	// set, whatever neither it nor AllowPatterns admits is denied.
	Allow []string `json:"allow,omitzero"`
	Deny  []string `json:"deny,omitzero"`
	// AllowPatterns and DenyPatterns match shell commands: "git *", "rm -rf".
	AllowPatterns []string `json:"allow_patterns,omitzero"`
	DenyPatterns  []string `json:"deny_patterns,omitzero"`
	// Yolo approves, without asking, the tools of "allow:read,write", or all but
	// those of "deny:delete". YoloTimeout ends that, and unrestricted mode, at
	// a fixed time.
	Yolo        string        `json:"yolo,omitzero"`
	YoloTimeout time.Duration `json:"yolo_timeout,omitzero"`
	// ApprovalTimeout denies a request that nobody decides in time. The default
	// is to wait for ever.
	ApprovalTimeout time.Duration `json:"approval_timeout,omitzero"`
	// Decider names the callback or webhook that external mode asks.
	Decider string `json:"decider,omitzero"`
	// AllowSetup lets the CLI pull, install dependencies and run the project's
	// checks by itself, with no request.
	AllowSetup bool `json:"allow_setup,omitzero"`
	// Commands are the slash commands that may be run, such as "/review".
	Commands []string `json:"commands,omitzero"`
	// EnableTools names tools to govern like any other although they can get
	// round policy, such as the CLI's teammates. They are denied by default.
	EnableTools []string `json:"enable_tools,omitzero"`
}

// Class is the kind of thing that a tool does.
type Class string

// The classes of tools.
const (
	ClassRead      Class = "read"      // reads files or the repository
	ClassWrite     Class = "write"     // creates or edits files
	ClassDelete    Class = "delete"    // removes files
	ClassShell     Class = "shell"     // runs a command line
	ClassGit       Class = "git"       // changes the repository, and may run its hooks
	ClassWeb       Class = "web"       // reaches the network
	ClassMCP       Class = "mcp"       // calls an MCP server or a Go tool
	ClassInternal  Class = "internal"  // touches only the agent's own conversation
	ClassDirectory Class = "directory" // widens the folders that the agent may use
	ClassOther     Class = "other"     // anything else, unknown tools included
)

// ToolCall is something that the agent wants to do, as policy sees it.
type ToolCall struct {
	Tool  string `json:"tool"`
	Class Class  `json:"class"`
	// Args are the call's full arguments, a JSON object.
	Args json.RawMessage `json:"args,omitzero"`
	// Command is the line that a shell would be given.
	Command string `json:"command,omitzero"`
	// Implies is the command that a tool other than a shell amounts to. Deny
	// patterns apply to it.
	Implies string `json:"implies,omitzero"`
	// Dir is the working directory.
	Dir string `json:"dir,omitzero"`
	// Reads and Writes are the paths that the arguments name.
	Reads  []string `json:"reads,omitzero"`
	Writes []string `json:"writes,omitzero"`
	// Forbidden, if set, is why this call cannot be governed.
	Forbidden string `json:"forbidden,omitzero"`
}

// Action is what policy says to do with a call.
type Action string

// The actions.
const (
	Allow Action = "allow"
	Deny  Action = "deny"
	Ask   Action = "ask"
)

// Verdict is policy's answer, with the rule that gave it.
type Verdict struct {
	Action Action `json:"action"`
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}

// Catalog is the tools that a CLI has.
type Catalog struct {
	Classes map[string]Class
	// Aliases gives, for another name of a tool, the rules that it stands for.
	Aliases map[string][]string
	// MCPPrefix starts the name of every MCP tool.
	MCPPrefix string
	// Protected are the workspace's folders whose content can make the CLI or
	// git run code.
	Protected []string
}
