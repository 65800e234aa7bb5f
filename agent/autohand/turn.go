package autohand

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"strings"
	"unicode"

	"github.com/drover-runtime/drover/agent"
)

// Prompt starts a turn, which ends with an agent.AgentTurnEnded event.
func (c *Client) Prompt(prompt agent.Prompt) Sent {
	request := params{"message": promptText(prompt)}
	if len(prompt.Files) > 0 {
		request["context"] = params{"files": prompt.Files}
	}
	if prompt.Thinking != "" {
		request["thinkingLevel"] = prompt.Thinking
	}
	if prompt.StopWhen != "" {
		request["stopWhen"] = params{"mode": "host"}
	}
	var images []params
	for _, image := range prompt.Images {
		images = append(images, params{"data": image.Data, "mimeType": image.MIMEType, "filename": image.Name})
	}
	if images != nil {
		request["images"] = images
	}
	return c.send("prompt", request)
}

func promptText(prompt agent.Prompt) string {
	var text strings.Builder
	// The CLI takes a leading slash, after JavaScript's trim, for a command.
	// A zero-width space is not trimmed.
	trimmed := strings.TrimLeftFunc(prompt.Text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
	if strings.HasPrefix(trimmed, "/") {
		text.WriteRune('\u200B')
	}
	text.WriteString(prompt.Text)
	// The CLI shows context files to its hooks, but not to the model.
	if len(prompt.Files) > 0 {
		text.WriteString("\n\nRead these files for context:")
		for _, file := range prompt.Files {
			text.WriteString("\n- " + strconv.Quote(file))
		}
	}
	return text.String()
}

// Abort ends the turn, and denies its open requests.
func (c *Client) Abort() Sent { return c.send("abort", params{}) }

// Acknowledge tells the CLI that a request was received. It allows nothing.
func (c *Client) Acknowledge(kind agent.ApprovalKind, requestID string) Sent {
	if kind == agent.ApprovalDirectory {
		return c.send("directoryAccessAcknowledged", params{"requestId": requestID})
	}
	return c.send("permissionAcknowledged", params{"requestId": requestID})
}

// Answer decides one request. The CLI is never told to remember a decision,
// since it would write it where other sessions obey it.
func (c *Client) Answer(kind agent.ApprovalKind, requestID string, decision agent.Decision) Sent {
	allowed := decision.Action == agent.Allow
	request := params{"requestId": requestID}
	switch {
	case kind == agent.ApprovalDirectory:
		request["granted"] = allowed
		return c.send("directoryAccessResponse", request)
	case !allowed:
		request["decision"] = "deny_once"
	case decision.RunInstead != "":
		request["decision"], request["alternative"] = "alternative", decision.RunInstead
	default:
		request["decision"] = "allow_once"
	}
	return c.send("permissionResponse", request)
}

// WriteThrough ends the staging of a batch that has just begun, so that the
// turn's edits go to disk.
func (c *Client) WriteThrough(batchID string) Sent {
	return c.send("changesDecision", params{"batchId": batchID, "action": "accept_all"})
}

// DiscardChanges makes the CLI forget a staged batch.
func (c *Client) DiscardChanges(batchID string) Sent {
	return c.send("changesDecision", params{"batchId": batchID, "action": "reject_all"})
}

// AnswerInvocation gives the result of a tool that the CLI had its host run, or
// else why there is none.
func (c *Client) AnswerInvocation(requestID, result string, failure error) Sent {
	if failure != nil {
		return c.send("mcp.invokeResponse", params{"requestId": requestID, "success": false, "error": cmp.Or(failure.Error(), "it failed")})
	}
	return c.send("mcp.invokeResponse", params{"requestId": requestID, "success": true, "result": result})
}

// DecideStep tells a turn that has a stop condition whether to stop.
func (c *Client) DecideStep(stepID string, stop bool) Sent {
	return c.send("stepDecision", params{"stepId": stepID, "stop": stop})
}

// StoppedByHost reports whether a turn ended by DecideStep.
func StoppedByHost(end agent.AgentTurnEnded) bool { return end.Reason == "stop_condition" }

// Attach makes a saved session the live one, and returns its message count.
// It fails with ErrAttach unless the CLI took exactly that session, with at
// least the given number of messages.
func (c *Client) Attach(ctx context.Context, savedID string, atLeast int) (int, error) {
	if err := CheckSavedID(savedID); err != nil {
		return 0, err
	}
	var result struct {
		outcome
		SessionID    string
		MessageCount int
	}
	err := c.send("session.attach", params{"sessionId": savedID}).decode(ctx, &result)
	switch {
	case errors.Is(err, agent.ErrRejected):
		return 0, agent.Errorf(agent.ErrAttach, "cannot attach saved session %s: %v", savedID, err)
	case err != nil:
		return 0, err
	case result.SessionID != savedID:
		return 0, agent.Errorf(agent.ErrAttach, "asked for saved session %s, but the CLI attached %q", savedID, result.SessionID)
	case result.MessageCount < atLeast:
		return 0, agent.Errorf(agent.ErrAttach, "saved session %s has %d messages, but %d are on record", savedID, result.MessageCount, atLeast)
	}
	return result.MessageCount, nil
}
