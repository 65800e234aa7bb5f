package autohand

import (
	"encoding/json"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

const savedID = "01234567-89ab-cdef-0123-456789abcdef-1700000000000"

type heard struct {
	ID     string
	Method string
	Params json.RawMessage
}

// answering connects to a CLI that gives one answer, or with "" hangs up.
func answering(t *testing.T, answer string) (*Client, <-chan heard) {
	ours, theirs := net.Pipe()
	requests := make(chan heard, 1)
	go func() {
		defer theirs.Close()
		var request heard
		assert.NoError(t, json.NewDecoder(theirs).Decode(&request))
		if requests <- request; answer != "" {
			fmt.Fprintf(theirs, "log text\n{\"id\":null,\"result\":{}}\n{\"jsonrpc\":\"2.0\",\"id\":%q,%s}\n", request.ID, answer)
		}
	}()
	client := Connect(Link{In: ours, Out: ours}, func(Output) {})
	t.Cleanup(func() { <-client.Done() })
	return client, requests
}

func TestAttachTakesOnlyTheExactSession(t *testing.T) {
	attached := func(id string, messages int) string {
		return fmt.Sprintf(`"result":{"success":true,"sessionId":%q,"messageCount":%d}`, id, messages)
	}
	for answer, want := range map[string]error{
		attached(savedID, 4):                       nil,
		attached(savedID, 3):                       agent.ErrAttach,
		attached("another", 4):                     agent.ErrAttach,
		`"result":{"success":false}`:               agent.ErrAttach,
		`"result":[]`:                              agent.ErrAttach,
		`"result":null`:                            agent.ErrAttach,
		`"error":{"code":-32603,"message":"gone"}`: agent.ErrAttach,
		"": agent.ErrCrashed,
	} {
		client, _ := answering(t, answer)
		_, err := client.Attach(t.Context(), savedID[:8], 0)
		require.ErrorIs(t, err, agent.ErrInvalid)
		_, err = client.Attach(t.Context(), savedID, 4)
		assert.ErrorIs(t, err, want, answer)
	}
}

func TestPromptIsNeverASlashCommand(t *testing.T) {
	for _, lead := range []string{"", " \n", "\uFEFF", "\u00A0\u2028"} {
		client, requests := answering(t, `"result":{"success":true}`)
		require.NoError(t, client.Prompt(agent.Prompt{Text: lead + "/yolo"}).Wait(t.Context()))
		assert.JSONEq(t, fmt.Sprintf(`{"message":%q}`, "\u200B"+lead+"/yolo"), string((<-requests).Params))
	}
}

func TestCLIIsNeverToldToRememberOrToRunAdvice(t *testing.T) {
	for want, decision := range map[string]agent.Decision{
		`"decision":"allow_once"`:                     {Action: agent.Allow, Remember: agent.ScopeTenant},
		`"decision":"deny_once"`:                      {Action: agent.Deny, Remember: agent.ScopeSession, Advice: "ls"},
		`"decision":"alternative","alternative":"ls"`: {Action: agent.Allow, RunInstead: "ls"},
	} {
		client, requests := answering(t, `"result":{"success":false}`)
		require.ErrorIs(t, client.Answer(agent.ApprovalTool, "r1", decision).Wait(t.Context()), agent.ErrRejected)
		assert.JSONEq(t, `{"requestId":"r1",`+want+`}`, string((<-requests).Params))
	}
}

func TestRecordedStartFailuresAreExplained(t *testing.T) {
	var args []string
	var stdout, stderr string
	for _, line := range transcripts(t, "startup-failures") {
		if line.Spawn != nil {
			args, stdout, stderr = line.Spawn, "", ""
		}
		if stdout, stderr = stdout+string(line.Out)+"\n", stderr+line.Err+"\n"; line.Exit == nil {
			continue
		}
		client, _ := hear(stdout)
		require.ErrorIs(t, client.Ready(t.Context()), agent.ErrCrashed)
		fault, extra := client.StartFailure("exit status 1", stderr), args[slices.Index(args, "--offline")+1:]
		switch {
		case len(extra) == 0:
			assert.ErrorIs(t, fault, agent.ErrNotSignedIn)
			assert.ErrorContains(t, fault, "autohand login")
		case extra[0] == "--path":
			assert.ErrorIs(t, fault, agent.ErrBadWorkspace)
		case Check(agent.CLI{Args: extra}) == nil:
			assert.ErrorIs(t, fault, agent.ErrBadFlag)
			assert.ErrorContains(t, fault, extra[0])
		default:
			assert.Equal(t, "--yolo", extra[0], "refused before any start")
		}
	}
}

func TestOtherStartFailures(t *testing.T) {
	client, _ := hear("")
	assert.ErrorIs(t, client.StartFailure("exit status 1", "Failed to parse config at line 2"), agent.ErrBadConfig)
	fault := client.StartFailure("signal: killed", "first\nout of memory\n")
	require.ErrorIs(t, fault, agent.ErrCrashed)
	assert.True(t, strings.HasSuffix(fault.Message, "(signal: killed): out of memory"), fault.Message)
}

func TestRecordedModelErrorsHaveTheirKind(t *testing.T) {
	var got []agent.Code
	for _, line := range transcripts(t, "model-errors") {
		_, events := hear(string(line.Out))
		for _, event := range events {
			if fault := TurnFailure(event.Payload()); fault != nil {
				got = append(got, fault.Code)
			}
		}
	}
	assert.Subset(t, got, []agent.Code{agent.ErrProviderAuth, agent.ErrRateLimited, agent.ErrProvider})
}
