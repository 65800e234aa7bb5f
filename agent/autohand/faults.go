package autohand

import (
	"cmp"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

const codeNotSignedIn = -32011

// StartFailure explains why a CLI exited before it was ready, from its exit
// status and the end of its stderr. Call it after Done.
func (c *Client) StartFailure(status, stderr string) *agent.Fault {
	stderr = strings.TrimSpace(stderr)
	if refusal := c.stream.startErr; refusal != nil {
		switch {
		case refusal.Code == codeNotSignedIn:
			return notSignedIn("the config has no valid account token")
		case strings.Contains(strings.ToLower(refusal.Message), "workspace"):
			return agent.Errorf(agent.ErrBadWorkspace, "the CLI refused the workspace; give it a project folder: %s", refusal.Message)
		}
		stderr = strings.TrimSpace(refusal.Message + "\n" + stderr)
	}
	for line := range strings.Lines(stderr) {
		line = strings.TrimSpace(line)
		switch {
		case containsAny(line, "error: unknown option", "error: option '", "error: too many arguments"):
			return agent.Errorf(agent.ErrBadFlag, "the CLI refused its flags; correct cli_args: %s", line)
		case containsAny(line, "Failed to parse config", "config.json"):
			return agent.Errorf(agent.ErrBadConfig, "the CLI refused its config; correct cli_config: %s", line)
		}
	}
	return agent.Errorf(agent.ErrCrashed, "the CLI ended before it was ready (%s): %s", status, cmp.Or(lastLine(stderr), "it printed nothing"))
}

func notSignedIn(why string) *agent.Fault {
	return agent.Errorf(agent.ErrNotSignedIn, "the CLI is not signed in: %s; run `autohand login`, or set cli_config", why)
}

func lastLine(text string) string { return text[strings.LastIndexByte(text, '\n')+1:] }

func containsAny(text string, parts ...string) bool {
	for _, part := range parts {
		if strings.Contains(text, part) {
			return true
		}
	}
	return false
}

// TurnFailure returns the failure that an event reports, if any. The CLI ends a
// failed turn as "completed", so these events are all that tells.
func TurnFailure(payload agent.Payload) *agent.Fault {
	switch p := payload.(type) {
	case agent.HookSessionError:
		if p.Code != "" {
			return providerFault(p.Code, p.Error)
		}
	case agent.AgentError:
		return providerFault(p.ErrorType, p.Message)
	}
	return nil
}

func providerFault(kind, message string) *agent.Fault {
	code := agent.ErrProvider
	switch kind {
	case "auth", "auth_failed":
		code = agent.ErrProviderAuth
	case "rate_limit", "rate_limited":
		code = agent.ErrRateLimited
	}
	return agent.Errorf(code, "the model call failed: %.2000s", strings.ReplaceAll(message, "\n", " "))
}
