package session

import (
	"fmt"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/codec"
)

// conversation is a saved session, which outlives processes and hosts.
type conversation struct {
	agent.Progress
	lastPrompt int            // the number of messages up to the newest prompt
	turns      []agent.TurnID // whose own prompt it holds
}

// cli models one process. What it is told and what it says both wait in
// queues, so that a test chooses how they cross.
type cli struct {
	*world
	launch Launch
	told   []Effect
	said   []Input

	ready, hung, dead bool
	refusing          bool // prompts
	prompt            *SendPrompt
	promptSaved       bool
	request           string // that it waits on
	running           bool   // a tool
}

func (c *cli) say(payloads ...agent.Payload) {
	out := Output{}
	for _, payload := range payloads {
		out.Events = append(out.Events, agent.Event{Time: c.now, Kind: payload.Kind(), Data: codec.MustMarshal(payload)})
		if _, ends := payload.(agent.AgentTurnEnded); ends {
			out.Progress = new(c.conversation().Progress)
		}
	}
	c.said = append(c.said, out)
}

func (c *cli) conversation() *conversation { return c.saved[c.launch.SavedID] }

// obey takes the next step that needs no choice, if there is one.
func (c *cli) obey() bool {
	switch {
	case c.dead || c.hung:
		return false
	case !c.ready:
		c.attach()
	case len(c.told) > 0:
		effect := c.told[0]
		c.told = c.told[1:]
		c.perform(effect)
	case c.prompt != nil && !c.promptSaved:
		saved := c.conversation()
		saved.Messages++
		saved.lastPrompt, c.promptSaved = saved.Messages, true
		if c.prompt.Text == "" {
			require.NotContains(c.t, saved.turns, c.prompt.Turn, "a saved prompt is never sent again")
			saved.turns = append(saved.turns, c.prompt.Turn)
		}
		require.Contains(c.t, saved.turns, c.prompt.Turn, "a turn is continued only after its prompt")
	default:
		return false
	}
	return true
}

func (c *cli) attach() {
	if c.launch.SavedID == "" {
		c.launch.SavedID = fmt.Sprint("saved", len(c.saved))
		c.saved[c.launch.SavedID] = &conversation{}
	}
	saved := c.conversation()
	holds := c.launch.Interrupted && saved.lastPrompt > c.launch.Base
	require.GreaterOrEqual(c.t, saved.Messages, c.launch.Committed)
	require.True(c.t, holds || !c.launch.Reached)
	c.ready, c.said = true, append(c.said, Ready{PID: int(c.launch.Generation), SavedID: c.launch.SavedID, Progress: saved.Progress, HoldsPrompt: holds})
}

func (c *cli) perform(effect Effect) {
	switch e := effect.(type) {
	case SendPrompt:
		require.Nil(c.t, c.prompt, "one prompt at a time")
		if c.refusing {
			c.said = append(c.said, PromptFailed{Fault: agent.Errorf(agent.ErrRejected, "busy")})
			return
		}
		c.prompt, c.promptSaved = &e, false
		c.say(agent.AgentTurnStarted{}, agent.ChangesStarted{BatchID: "batch"})
	case SendAbort:
		c.endTurn("aborted")
	case End:
		c.endTurn("aborted")
		c.exit(nil)
	case Answer:
		var err error
		if e.RequestID != c.request {
			err = agent.ErrRejected
		} else if c.request = ""; e.Decision.Action == agent.Allow {
			c.running = true
			c.ran = append(c.ran, effective(c.requests[e.RequestID], e.Decision).Command)
			require.True(c.t, e.Approval == "" || !slices.Contains(c.used, e.Approval), "a decision is used at most once")
			c.used = append(c.used, e.Approval)
			c.say(agent.ToolStarted{ToolID: "tool", ToolName: "shell", Args: []byte("{}")})
		}
		c.answered(e, err)
	}
}

func (c *cli) answered(e Answer, err error) {
	if e.Approval != "" {
		c.jobs = append(c.jobs, Delivered{Approval: e.Approval, Err: err})
	}
}

// thinking reports whether the next move is the model's.
func (c *cli) thinking() bool {
	return !c.dead && !c.hung && c.prompt != nil && c.promptSaved && c.request == "" && !c.running
}

func (c *cli) ask(command string) {
	hook := agent.HookPermissionRequest{Tool: "shell", Command: command, Args: codec.MustMarshal(map[string]string{"command": command})}
	c.request = fmt.Sprint("request", len(c.requests))
	c.requests[c.request] = c.Describe(hook)
	c.say(hook, agent.PermissionRequested{RequestID: c.request, Tool: "shell", Context: agent.PermissionContext{Command: command}})
}

func (c *cli) endTool() {
	c.running = false
	c.say(agent.ToolEnded{ToolID: "tool", ToolName: "shell", Success: true})
}

func (c *cli) answer() {
	saved := c.conversation()
	saved.Messages++
	saved.Tokens.Total += 100
	c.say(agent.MessageEnded{Content: "done"})
	c.endTurn("completed")
}

func (c *cli) endTurn(reason string) {
	if c.prompt != nil {
		c.prompt, c.request, c.running = nil, "", false
		c.say(agent.AgentTurnEnded{Reason: reason})
	}
}

func (c *cli) overflow() { c.said = append(c.said, Output{Output: autohand.Output{Overflow: true}}) }

func (c *cli) exit(fault *agent.Fault) {
	if !c.dead {
		c.dead, c.said = true, append(c.said, Exited{Status: "gone", Fault: fault})
	}
	for _, effect := range c.told {
		if answer, ok := effect.(Answer); ok {
			c.answered(answer, agent.ErrCrashed)
		}
	}
	c.told = nil
}
