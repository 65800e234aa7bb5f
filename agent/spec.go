package agent

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// CLI says how to run the agent's command-line program. It is never stored, so
// it is the place for credentials.
type CLI struct {
	// Path is a name on PATH, or a path. The default is "autohand".
	Path string `json:"cli,omitzero"`
	// Args are extra flags. Those that would get round policy are refused.
	Args []string `json:"cli_args,omitzero"`
	// Config is the JSON, YAML or TOML file that each session's config is made
	// from. It is never written to. The default is the user's own.
	Config string `json:"cli_config,omitzero"`
	// ConfigJSON is used in place of Config when it is set.
	ConfigJSON []byte `json:"-"`
	// Env is given to the CLI and its tools.
	Env map[string]string `json:"env,omitzero"`
	// PassEnv names variables to take from the host, beyond PATH and the locale.
	PassEnv []string `json:"pass_env,omitzero"`
	// Wrapper is a command that runs the CLI's command line, such as bubblewrap,
	// in place of Drover's own confinement. In its arguments, {workspace}, {home},
	// {shims} and {dir} stand for the folders that the CLI needs.
	Wrapper []string `json:"wrapper,omitzero"`
}

// Spec describes a session. The zero value is a session in an empty scratch
// folder that asks before it writes or runs anything.
type Spec struct {
	// Name is a label for people. It need not be unique.
	Name string `json:"name,omitzero"`
	// Key makes creation safe to repeat: the same key gives the same session.
	Key string `json:"idempotency_key,omitzero"`
	// Profile picks one of the runtime's named CLI set-ups.
	Profile string `json:"profile,omitzero"`
	// Workspace is the folder that the agent works in.
	Workspace string `json:"workspace,omitzero"`
	// Isolation says whether it works there itself, or in a worktree or a copy.
	Isolation Isolation `json:"isolation,omitzero"`
	// Revision is the commit that a worktree starts at. The default is HEAD.
	Revision string `json:"revision,omitzero"`
	// AddDirs are further folders that the agent may use.
	AddDirs []string `json:"add_dirs,omitzero"`
	// TrustWorkspace lets the workspace's own CLI extensions run, undecided.
	TrustWorkspace bool `json:"trust_workspace,omitzero"`

	Model              string `json:"model,omitzero"`
	SystemPrompt       string `json:"system_prompt,omitzero"`
	AppendSystemPrompt string `json:"append_system_prompt,omitzero"`

	// PlanMode has the agent plan, and denies it all but reads.
	PlanMode bool `json:"plan_mode,omitzero"`
	// NoCompaction keeps the CLI from summarising a long conversation.
	NoCompaction bool `json:"no_compaction,omitzero"`

	// Skills are installed before the first start: names in the tenant's library,
	// or paths, which have a slash.
	Skills     []string    `json:"skills,omitzero"`
	MCPServers []MCPServer `json:"mcp_servers,omitzero"`
	// Tools names the runtime's Go tools that the agent is offered.
	Tools       []string     `json:"tools,omitzero"`
	EditorTools []EditorTool `json:"editor_tools,omitzero"`

	Budgets Budgets `json:"budgets,omitzero"`
	Policy  Policy  `json:"policy,omitzero"`
	// ReviewChanges holds a turn's file edits back until they are approved.
	ReviewChanges bool     `json:"review_changes,omitzero"`
	Recovery      Recovery `json:"recovery,omitzero"`
	// QueueLimit bounds the prompts that wait. The default is 64.
	QueueLimit int `json:"queue_limit,omitzero"`
}

// Isolation is how a session uses its workspace.
type Isolation string

// The isolations.
const (
	// InPlace works in the folder itself. While the session is awake, no other
	// session works there, unless it is Shared.
	InPlace Isolation = ""
	// Shared works in the folder itself, whoever else does.
	Shared Isolation = "shared"
	// Worktree works in a new git worktree, on a new branch.
	Worktree Isolation = "worktree"
	// Copy works in a copy of the folder, uncommitted files included.
	Copy Isolation = "copy"
)

// OwnsWorkspace reports whether Drover makes the folder that the agent works in.
func (s Spec) OwnsWorkspace() bool {
	return s.Workspace == "" || s.Isolation == Worktree || s.Isolation == Copy
}

// Recovery says how a session is supervised. Zero fields take the defaults.
type Recovery struct {
	// MaxRestarts crashes within Window are restarted; one more parks the
	// session. The defaults are 5 and 10 minutes. Negative means never restart.
	MaxRestarts int           `json:"max_restarts,omitzero"`
	Window      time.Duration `json:"window,omitzero"`
	// The first restart is immediate. Later ones wait Backoff, doubling up to
	// MaxBackoff, with jitter. The defaults are 500 ms and 30 seconds.
	Backoff    time.Duration `json:"backoff,omitzero"`
	MaxBackoff time.Duration `json:"max_backoff,omitzero"`
	// MaxContinues is how often an interrupted turn is told to go on. The
	// default is 3.
	MaxContinues int `json:"max_continues,omitzero"`
	// FailInterrupted fails an interrupted turn instead.
	FailInterrupted bool `json:"fail_interrupted,omitzero"`
	// Standby keeps a second CLI started, which takes over after a crash.
	Standby bool `json:"standby,omitzero"`

	// StallTimeout bounds the time that a turn makes no progress, such as one
	// model call or one tool. The default is 30 minutes.
	StallTimeout time.Duration `json:"stall_timeout,omitzero"`
	// SilenceTimeout bounds the time that a turn shows no sign of life at all.
	// The default is 2 minutes.
	SilenceTimeout time.Duration `json:"silence_timeout,omitzero"`

	// A turn that meets the provider's rate limit waits RateLimitBackoff, doubling
	// up to 30 times that, with jitter, and fails once it has waited for longer
	// than RateLimitPatience. The defaults are 10 seconds and 6 hours.
	RateLimitBackoff  time.Duration `json:"rate_limit_backoff,omitzero"`
	RateLimitPatience time.Duration `json:"rate_limit_patience,omitzero"`
}

// WithDefaults fills in the zero fields.
func (r Recovery) WithDefaults() Recovery {
	r.MaxRestarts = cmp.Or(r.MaxRestarts, 5)
	r.Window = cmp.Or(r.Window, 10*time.Minute)
	r.Backoff = cmp.Or(r.Backoff, 500*time.Millisecond)
	r.MaxBackoff = cmp.Or(r.MaxBackoff, max(30*time.Second, r.Backoff))
	r.MaxContinues = cmp.Or(r.MaxContinues, 3)
	r.StallTimeout = cmp.Or(r.StallTimeout, 30*time.Minute)
	r.SilenceTimeout = cmp.Or(r.SilenceTimeout, 2*time.Minute)
	r.RateLimitBackoff = cmp.Or(r.RateLimitBackoff, 10*time.Second)
	r.RateLimitPatience = cmp.Or(r.RateLimitPatience, 6*time.Hour)
	return r
}

// Limits on a Spec.
const (
	DefaultQueueLimit = 64
	MaxQueueLimit     = 1024
	MaxNameBytes      = 256
	MaxSystemPrompt   = 256 << 10
)

// Validate checks what can be checked without looking at the disk.
func (s Spec) Validate() error {
	r := s.Recovery
	switch {
	case len(s.Name) > MaxNameBytes || len(s.Key) > MaxKeyBytes:
		return Errorf(ErrInvalid, "name and idempotency_key are at most %d bytes", MaxNameBytes)
	case len(s.Model) > MaxNameBytes || strings.ContainsAny(s.Model, "\x00\n"):
		return Errorf(ErrInvalid, "model is not a model's name")
	case len(s.SystemPrompt)+len(s.AppendSystemPrompt) > MaxSystemPrompt:
		return Errorf(ErrInvalid, "system prompt is longer than %d KiB", MaxSystemPrompt>>10)
	case s.QueueLimit < 0 || s.QueueLimit > MaxQueueLimit:
		return Errorf(ErrInvalid, "queue_limit must be between 1 and %d", MaxQueueLimit)
	case min(r.Window, r.Backoff, r.MaxBackoff, r.StallTimeout, r.SilenceTimeout, r.RateLimitBackoff, r.RateLimitPatience) < 0 || r.MaxContinues < 0:
		return Errorf(ErrInvalid, "recovery times and max_continues cannot be negative")
	case !slices.Contains([]Isolation{InPlace, Shared, Worktree, Copy}, s.Isolation):
		return Errorf(ErrInvalid, "isolation is %.40q; use worktree, copy or shared, or leave it out", s.Isolation)
	case s.Isolation != InPlace && s.Workspace == "":
		return Errorf(ErrInvalid, "isolation needs a workspace")
	case s.Revision != "" && s.Isolation != Worktree:
		return Errorf(ErrInvalid, "revision needs isolation: worktree")
	case max(len(s.AddDirs), len(s.Skills), len(s.MCPServers), len(s.Tools), len(s.EditorTools)) > MaxExtensions:
		return Errorf(ErrInvalid, "a session has at most %d each of folders, skills, servers and tools", MaxExtensions)
	}
	for _, tool := range s.EditorTools {
		if err := cmp.Or(CheckToolName(tool.Name), CheckToolName(tool.ServerName)); err != nil {
			return err
		}
	}
	return cmp.Or(validateServers(s.MCPServers), s.Budgets.Turn.Validate(), s.Budgets.Session.Validate())
}
