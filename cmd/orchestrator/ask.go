package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
)

var errNoTerminal = errors.New("there is no terminal to ask on; allow it in the task's policy")

// asker puts approvals to the person at the terminal, one at a time.
type asker struct {
	// keyboard is nil if there is nobody to ask.
	keyboard *os.File
	screen   *screen
	floor    chan struct{}
}

func newAsker(stdin *os.File, screen *screen) *asker {
	a := &asker{screen: screen, floor: make(chan struct{}, 1)}
	if screen.terminal != nil {
		a.keyboard = terminalOf(stdin)
	}
	return a
}

func (a *asker) approve(ctx context.Context, task *fleet.Task, approval agent.Approval) (agent.Decision, error) {
	select {
	case a.floor <- struct{}{}:
		defer func() { <-a.floor }()
	case <-ctx.Done():
		return agent.Decision{}, context.Cause(ctx)
	}
	// Reading from the background would suspend the whole run.
	if a.keyboard == nil || inBackground(a.keyboard) || ctx.Err() != nil {
		return agent.Decision{}, errNoTerminal
	}
	defer a.screen.hold()()
	if err := a.discardTyped(); err != nil {
		return agent.Decision{}, fmt.Errorf("use the terminal: %w", err)
	}
	fmt.Fprint(a.screen.out, describeApproval(task, approval))
	choices := "Allow? [y]es, [n]o, [a]lways or ne[v]er in this task: "
	if approval.Kind == agent.ApprovalChanges {
		choices = "Apply? [y]es or [n]o: "
	}
	for {
		fmt.Fprint(a.screen.out, choices)
		answer, err := a.readLine(ctx)
		if err != nil {
			fmt.Fprintln(a.screen.out, "(not answered)")
			if ctx.Err() == nil {
				a.keyboard = nil
			}
			return agent.Decision{}, fmt.Errorf("read the terminal: %w", err)
		}
		if decision := parseAnswer(answer); decision.Validate(approval) == nil {
			return decision, nil
		}
	}
}

// parseAnswer gives no Action for what is not an answer.
func parseAnswer(answer string) agent.Decision {
	decision := agent.Decision{By: "terminal", Reason: "answered at the terminal"}
	switch strings.ToLower(strings.TrimSpace(answer)) {
	case "y", "yes":
		decision.Action = agent.Allow
	case "n", "no":
		decision.Action = agent.Deny
	case "a", "always":
		decision.Action, decision.Remember = agent.Allow, agent.ScopeSession
	case "v", "never":
		decision.Action, decision.Remember = agent.Deny, agent.ScopeSession
	}
	return decision
}

// describeApproval shortens nothing: what is not shown cannot be judged.
func describeApproval(task *fleet.Task, approval agent.Approval) string {
	var out strings.Builder
	field := func(name, value string) {
		if value != "" {
			fmt.Fprintf(&out, "  %-10s %s\n", name, termtext.Line(value))
		}
	}
	call := approval.Call
	fmt.Fprintf(&out, "\nTask %s needs a decision.\n", task.ID)
	field("tool", call.Tool)
	field("arguments", string(call.Args))
	if len(call.Args) == 0 {
		field("request", approval.Description)
	}
	field("directory", call.Dir)
	field("reads", strings.Join(call.Reads, ", "))
	field("writes", strings.Join(call.Writes, ", "))
	field("reason", approval.Reason)
	field("command", call.Command)
	for _, change := range approval.Changes {
		field(cmp.Or(change.Type, "change"), change.Path)
		out.WriteString(termtext.Block("  | ", change.Diff))
	}
	return out.String()
}

// discardTyped keeps what was typed before a question from answering it.
func (a *asker) discardTyped() error {
	fd := int(a.keyboard.Fd())
	state, err := term.MakeRaw(fd) // an unfinished line becomes readable too
	if err != nil {
		return err
	}
	for buffer := make([]byte, 4096); a.readable(0); {
		if _, err = a.keyboard.Read(buffer); err != nil {
			break
		}
	}
	return errors.Join(err, term.Restore(fd, state))
}

// readLine polls, since a read from a terminal cannot be cancelled.
func (a *asker) readLine(ctx context.Context) (string, error) {
	for ctx.Err() == nil {
		if !a.readable(redrawEvery) {
			continue
		}
		if inBackground(a.keyboard) {
			return "", io.EOF
		}
		line := make([]byte, 4096)
		n, err := a.keyboard.Read(line)
		return string(line[:n]), err
	}
	return "", context.Cause(ctx)
}

func (a *asker) readable(patience time.Duration) bool {
	fd, timeout := int(a.keyboard.Fd()), unix.NsecToTimeval(int64(patience))
	var ready unix.FdSet
	ready.Set(fd)
	n, err := unix.Select(fd+1, &ready, nil, nil, &timeout) // macOS cannot poll a terminal
	return n > 0 || err != nil && !errors.Is(err, unix.EINTR)
}
