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
	keeper
	launch Launch
	told   []Effect
	said   []Input
	// sent and journaled count its events.
	sent, journaled int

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
		c.sent++
		out.Events = append(out.Events, agent.Event{Session: c.stamp(c.sent), Time: c.now, Kind: payload.Kind(), Data: codec.MustMarshal(payload)})
		if _, ends := payload.(agent.AgentTurnEnded); ends {
			out.Progress = new(c.conversation().Progress)
		}
	}
	c.output(out)
}

// stamp tells an event from all others. The store, not the machine, fills in the field that holds it.
func (c *cli) stamp(n int) string { return fmt.Sprint("process ", c.launch.Generation, " event ", n) }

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
		c.unheard = max(c.unheard-1, 0)
	case c.prompt != nil && !c.promptSaved:
		saved := c.conversation()
		saved.Messages++
		saved.lastPrompt, c.promptSaved = saved.Messages, true
		if c.prompt.Text == "" {
			require.NotContains(c.t, saved.turns, c.prompt.Turn, reported+"a saved prompt is never sent again")
			saved.turns = append(saved.turns, c.prompt.Turn)
		}
		require.Contains(c.t, saved.turns, c.prompt.Turn, exact+"a turn is continued only after its prompt")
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
	require.GreaterOrEqual(c.t, saved.Messages, c.launch.Committed, exact+"no more messages are on record than are saved")
	require.True(c.t, holds || !c.launch.Reached, exact+"a turn that was acted on is saved")
	c.ready, c.said = true, append(c.said, Ready{PID: int(c.launch.Generation), SavedID: c.launch.SavedID, Progress: saved.Progress, HoldsPrompt: holds})
}

func (c *cli) perform(effect Effect) {
	switch e := effect.(type) {
	case SendPrompt:
		require.Nil(c.t, c.prompt, reported+"one prompt at a time")
		if c.refusing {
			if c.unheard == 0 {
				c.said = append(c.said, PromptFailed{Fault: agent.Errorf(agent.ErrRejected, "busy")})
			}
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
			require.Equal(c.t, agent.ApprovalTool, e.Kind, governed+"only a new process is confined to a new folder")
			c.running = true
			c.checkToolBudgets(c.prompt.Turn)
			c.ran = append(c.ran, effective(c.requests[e.RequestID], e.Decision).Command)
			require.True(c.t, e.Approval == "" || !slices.Contains(c.used, e.Approval), governed+"a decision is used at most once")
			c.used = append(c.used, e.Approval)
			c.say(agent.ToolStarted{ToolID: "tool", ToolName: "shell", Args: []byte("{}")})
		}
		c.answered(e, err)
	}
}

func (c *cli) answered(e Answer, err error) {
	if e.Approval != "" && c.unheard == 0 {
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

func (c *cli) askForFolder(path string) {
	c.request = fmt.Sprint("request", len(c.requests))
	request := agent.DirectoryRequested{RequestID: c.request, Path: path}
	c.requests[c.request] = (&machine{State: c.state}).directoryCall(request)
	c.say(request)
}

func (c *cli) meetRateLimit() {
	c.say(agent.HookRateLimit{RetryAfterMS: 5000}, agent.HookSessionError{Error: "slow down", Code: "rate_limited"})
	c.endTurn("completed")
}

func (c *cli) endTool() {
	c.running = false
	c.say(agent.ToolEnded{ToolID: "tool", ToolName: "shell", Success: true})
}

func (c *cli) answer(text string) {
	saved := c.conversation()
	saved.Messages++
	saved.Tokens.Total += 100
	c.say(agent.MessageEnded{Content: text})
	c.endTurn("completed")
}

func (c *cli) endTurn(reason string) {
	if c.prompt != nil {
		c.prompt, c.request, c.running = nil, "", false
		c.say(agent.AgentTurnEnded{Reason: reason})
	}
}

func (c *cli) overflow() { c.output(Output{Output: autohand.Output{Overflow: true}}) }

func (c *cli) exit(fault *agent.Fault) {
	if !c.dead {
		c.dead, c.said = true, append(c.said, Exited{Status: "gone", Fault: fault})
	}
	for _, effect := range c.told {
		if answer, ok := effect.(Answer); ok {
			c.answered(answer, agent.ErrCrashed)
		}
		c.unheard = max(c.unheard-1, 0)
	}
	c.told = nil
}
