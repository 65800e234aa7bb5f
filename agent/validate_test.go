package agent

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDecisionMustFitItsApproval(t *testing.T) {
	shell, write := Approval{Call: ToolCall{Class: ClassShell}}, Approval{Call: ToolCall{Class: ClassWrite}}
	batch := Approval{Kind: ApprovalChanges, Changes: []Change{{ID: "c1"}}}
	for _, test := range []struct {
		approval Approval
		decision Decision
		want     error
	}{
		{shell, Decision{Action: Allow, RunInstead: "ls"}, nil},
		{write, Decision{Action: Deny, Advice: "no", Remember: ScopeTenant}, nil},
		{batch, Decision{Action: Allow, Selected: []string{"c1"}}, nil},
		{shell, Decision{Action: Ask}, ErrInvalid},
		{shell, Decision{Action: Allow, Remember: "always"}, ErrInvalid},
		{shell, Decision{Action: Allow, Advice: "ls"}, ErrInvalid},
		{shell, Decision{Action: Allow, RunInstead: "ls", Remember: ScopeSession}, ErrInvalid},
		{write, Decision{Action: Allow, RunInstead: "ls"}, ErrInvalid},
		{batch, Decision{Action: Allow, Selected: []string{}}, ErrInvalid},
		{batch, Decision{Action: Allow, Selected: []string{"c2"}}, ErrInvalid},
	} {
		assert.ErrorIs(t, test.decision.Validate(test.approval), test.want, "%+v", test.decision)
	}
}

func TestSameDecisionIgnoresWhoMadeIt(t *testing.T) {
	first := Decision{Action: Allow, By: "ann", Selected: []string{"a", "b"}}
	assert.True(t, first.Same(Decision{Action: Allow, Remember: ScopeOnce, Selected: []string{"b", "a", "a"}}))
	assert.False(t, first.Same(Decision{Action: Allow}))
	assert.False(t, Decision{Action: Allow}.Same(Decision{Action: Allow, Remember: ScopeSession}))
}

func TestPromptsAndSpecsOutsideTheLimitsAreInvalid(t *testing.T) {
	assert.NoError(t, Prompt{Text: "a", Images: []Image{{Data: []byte{1}, MIMEType: "image/png"}}}.Validate())
	assert.NoError(t, Spec{}.Validate())
	for i, bad := range []interface{ Validate() error }{
		Prompt{Text: " \n"}, Prompt{Text: "a", Thinking: "hard"}, Prompt{Text: "a", Key: strings.Repeat("k", MaxKeyBytes+1)},
		Prompt{Text: "a", Images: []Image{{MIMEType: "image/png"}}}, Prompt{Text: "a", Images: []Image{{Data: []byte{1}, MIMEType: "text/html"}}},
		Spec{Model: "a\nb"}, Spec{QueueLimit: MaxQueueLimit + 1}, Spec{Recovery: Recovery{Backoff: -1}},
	} {
		assert.ErrorIs(t, bad.Validate(), ErrInvalid, i)
	}
}

func TestFaultKeepsTheCodeOfAWrappedError(t *testing.T) {
	assert.Equal(t, &Fault{Code: ErrAttach, Message: "start: gone"}, FaultOf(fmt.Errorf("start: %w", Errorf(ErrAttach, "gone"))))
	assert.ErrorIs(t, FaultOf(io.EOF), ErrInternal)
	assert.Nil(t, FaultOf(nil))
}
