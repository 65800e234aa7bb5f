// Package script is the scripted model. It keeps no state: what it does next
// follows from the conversation, as it must for a CLI that may be restarted.
package script

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Prefix starts each line of a script within a prompt.
const Prefix = ">> "

// FaultTool is the call that makes the simulator misbehave.
const FaultTool = "simulate"

// Faults are the steps that only the simulator understands.
var Faults = strings.Fields("crash hang freeze deaf flood pace huge raw stderr orphan stream ungoverned invoke")

// Message is one message of a chat completion.
type Message struct {
	Role       string     `json:"role"`
	Content    Text       `json:"content"`
	ToolCalls  []ToolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

// Text is a message's content. Content in parts is kept as its JSON.
type Text string

// UnmarshalJSON accepts a string or a list of parts.
func (t *Text) UnmarshalJSON(data []byte) error {
	var parts []struct{ Type, Text string }
	if json.Unmarshal(data, &parts) != nil {
		return json.Unmarshal(data, (*string)(t))
	}
	for _, part := range parts {
		*t += Text(cmp.Or(part.Text, "["+part.Type+"]") + "\n")
	}
	return nil
}

// ToolCall is a model's request for a tool.
type ToolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

// Reply is what the model does about a conversation.
type Reply struct {
	Delay time.Duration
	// Hold means never to answer, and Status to fail with that HTTP status.
	Hold    bool
	Status  int
	Message Message
}

// Usage of every reply.
const (
	InputTokens  = 100
	OutputTokens = 20
)

type step struct{ verb, rest string }

func (s step) answers() bool { return s.verb == "say" || s.verb == "echo" }

func parse(text Text) (steps []step) {
	for line := range strings.Lines(string(text)) {
		// The CLI puts a label before the first line.
		line = strings.TrimPrefix(strings.TrimSpace(line), "Instruction: ")
		if line, ok := strings.CutPrefix(line, Prefix); ok {
			verb, rest, _ := strings.Cut(line, " ")
			steps = append(steps, step{verb, rest})
		}
	}
	return steps
}

// progress is how far a conversation has come in its latest script.
type progress struct {
	steps    []step
	next     int
	lastCall int
	// nudges counts the user's messages since the model last replied, less the
	// one that it has yet to reply to.
	nudges     int
	lastResult Text
}

func follow(messages []Message) (p progress) {
	answered := true
	for _, message := range messages {
		switch {
		case message.Role == "tool":
			p.lastResult = message.Content
		case message.Role == "user":
			if steps := parse(message.Content); steps != nil && (p.next >= len(p.steps) || !slices.Equal(steps, p.steps)) {
				p, answered = progress{steps: steps}, true
			}
			if strings.Contains(string(message.Content), "Make the same call again") {
				p.next = p.lastCall
			}
			if !answered {
				p.nudges++
			}
			answered = false
		case message.Role != "assistant":
		case len(message.ToolCalls) > 0:
			_, _ = fmt.Sscanf(message.ToolCalls[0].ID, "call_%d_", &p.lastCall)
			p.next, p.nudges = p.lastCall+1, 0
		default:
			for p.next < len(p.steps) && !p.steps[p.next].answers() {
				p.next++
			}
			p.next, p.nudges, answered = p.next+1, 0, true
		}
	}
	return p
}

// Next returns the model's reply to a conversation.
func Next(messages []Message, model string) (reply Reply) {
	p := follow(messages)
	reply.Message = Message{Role: "assistant", Content: "Done."}
	obstacles := 0
	for i := p.next; i < len(p.steps); i++ {
		s := p.steps[i]
		if s.verb == "if" {
			wanted, rest, _ := strings.Cut(s.rest, " ")
			if wanted != model {
				continue
			}
			s.verb, s.rest, _ = strings.Cut(rest, " ")
		}
		switch s.verb {
		case "think":
			delay, _ := time.ParseDuration(s.rest)
			reply.Delay += delay
			continue
		case "hold", "fail":
			if obstacles++; obstacles <= p.nudges {
				continue
			}
			reply.Hold = s.verb == "hold"
			reply.Status, _ = strconv.Atoi(s.rest)
		case "say":
			reply.Message.Content = Text(unescape(s.rest))
		case "echo":
			reply.Message.Content = "The tool said: " + p.lastResult
		default:
			call := ToolCall{ID: fmt.Sprintf("call_%d_%d", i, len(messages)), Type: "function"}
			call.Function.Name, call.Function.Arguments = s.call()
			// The CLI skips a call that follows a result with no thought between.
			reply.Message.Content = "The results so far are clear, so the next step is the tool call that follows."
			reply.Message.ToolCalls = []ToolCall{call}
		}
		break
	}
	return reply
}

func unescape(text string) string {
	return strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\\`, `\`).Replace(text)
}

func (s step) call() (tool, arguments string) {
	first, rest, _ := strings.Cut(s.rest, " ")
	args := map[string]string{}
	switch {
	case s.verb == "call":
		return first, cmp.Or(rest, "{}")
	case s.verb == "run":
		tool, args["command"] = "run_command", s.rest
	case s.verb == "read":
		tool, args["path"] = "read_file", s.rest
	case s.verb == "write":
		tool, args["path"], args["contents"] = "write_file", first, unescape(rest)
	default:
		tool, args["fault"], args["with"] = FaultTool, s.verb, s.rest
	}
	encoded, _ := json.Marshal(args)
	return tool, string(encoded)
}

// Check reports the first step that no one would understand.
func Check(text string) error {
	verbs := append(strings.Fields("say echo run read write call think hold fail if"), Faults...)
	for _, s := range parse(Text(text)) {
		if !slices.Contains(verbs, s.verb) {
			return fmt.Errorf("%q is not a step; use one of: %s", s.verb, strings.Join(verbs, ", "))
		}
	}
	return nil
}

// Wait lets the reply's time pass. It returns false if ctx ended first.
func (r Reply) Wait(ctx context.Context) bool {
	var due <-chan time.Time
	if !r.Hold {
		due = time.After(r.Delay)
	}
	select {
	case <-due:
		return true
	case <-ctx.Done():
		return false
	}
}
