package autohand

import (
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/suggest"
)

// A slash command acts with no request. These only show something, and these
// others touch no more than the workspace and the home. The rest change
// permissions, identity or settings, upload, or start other agents.
var (
	harmlessCommands = strings.Fields("/help /about")
	workingCommands  = strings.Fields("/init /review /pr-review /undo /lint /formatters /memory /export /tree /deep-research /deep-search")
)

// CheckCommands refuses a policy's list of commands if one can never be run.
func CheckCommands(commands []string) error {
	known := slices.Concat(harmlessCommands, workingCommands)
	for _, command := range commands {
		if !slices.Contains(known, command) {
			return agent.Errorf(agent.ErrInvalid, "commands: %.40q is not one of %s%s", command, strings.Join(known, ", "), suggest.Hint(command, known))
		}
	}
	return nil
}

// JudgeCommand decides a line that starts with a slash command.
func JudgeCommand(line string, policy agent.Policy) agent.Verdict {
	name, _, _ := strings.Cut(line, " ")
	switch {
	case slices.Contains(harmlessCommands, name):
		return agent.Verdict{Action: agent.Allow, Rule: "built-in", Reason: "it only shows something"}
	case !slices.Contains(workingCommands, name):
		return agent.Verdict{Action: agent.Deny, Rule: "built-in", Reason: "it is unknown, or would get round policy or supervision"}
	case slices.Contains(policy.Commands, name):
		return agent.Verdict{Action: agent.Allow, Rule: "commands: " + name, Reason: "the policy names it"}
	}
	return agent.Verdict{Action: agent.Deny, Rule: "commands", Reason: "the policy's commands do not name it"}
}

// Command starts a turn that is a slash command.
func (c *Client) Command(line string) Sent { return c.send("prompt", params{"message": line}) }
