package main

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/server/client"
)

func promptCommand() *cobra.Command {
	var prompt agent.Prompt
	var detach, revive bool
	cmd := &cobra.Command{
		Use:   "prompt SESSION TEXT",
		Short: "Send a prompt, and print the answer",
		Long: `Send a prompt, and print the answer. With - for TEXT, it is read from stdin.

Progress goes to stderr. Ctrl-C ends only this command: the turn goes on.
Exits 0 if the turn completed, and 1 if not.`,
		Args: cobra.ExactArgs(2),
	}
	cmd.Flags().BoolVar(&detach, "detach", false, "print the turn's number, and do not wait")
	cmd.Flags().BoolVar(&revive, "revive", false, "first revive the session, if it is stopped or parked")
	cmd.Flags().StringArrayVar(&prompt.Files, "file", nil, "name this `PATH` in the workspace to the agent")
	cmd.Flags().StringVar(&prompt.Key, "key", "", "an idempotency `KEY`: the same one gives the same turn")
	return asClient(cmd, func(r remote) error {
		session := r.Session(r.args[0])
		if prompt.Text = r.args[1]; prompt.Text == "-" {
			text, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), agent.MaxPromptBytes+1))
			if prompt.Text = string(text); err != nil {
				return fmt.Errorf("read the prompt: %w", err)
			}
		}
		err := prompt.Validate()
		if err == nil && revive {
			_, err = session.Revive(r.ctx)
		}
		if err != nil {
			return err
		}
		turn, err := session.Send(r.ctx, prompt)
		switch {
		case err != nil:
			return err
		case detach:
			return r.one(turn, fmt.Sprintln(turn.ID))
		}
		return r.watch(session.Turn(turn.ID))
	})
}

func (r remote) watch(turn client.Turn) error {
	for event, err := range turn.Events(r.ctx, client.Stream{Kinds: []string{"turn", "tool.started", "approval.requested"}}) {
		if err != nil {
			return err
		}
		switch p := event.Payload().(type) {
		case agent.ToolStarted:
			r.note("%s %s", p.ToolName, termtext.Short(string(p.Args), 200))
		case agent.ApprovalRequested:
			r.note("Waiting for orchestrator approve or deny %s: %s %s", p.Approval.ID, p.Approval.Call.Tool, requestOf(p.Approval))
		case agent.TurnInterrupted:
			r.note("Interrupted: %s", p.Reason)
		case agent.TurnThrottled:
			r.note("Rate limited until %s", clockTime(p.ResumeAt))
		case agent.TurnFinished:
			err := r.one(p.TurnInfo, termtext.Block("", p.Output))
			switch {
			case p.Fault != nil:
				return fmt.Errorf("turn %d %s: %s", p.ID, p.Status, p.Fault.Message)
			case p.Status != agent.TurnStatusCompleted:
				return fmt.Errorf("turn %d was %s", p.ID, p.Status)
			}
			return err
		}
	}
	return nil
}

func eventsCommand() *cobra.Command {
	var stream client.Stream
	var after string
	var follow bool
	cmd := &cobra.Command{Use: "events [SESSION]", Short: "Print the events of a session, or of all", Args: cobra.MaximumNArgs(1)}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "wait for more, across restarts of the server")
	cmd.Flags().StringVar(&after, "after", "", "start after this `CURSOR`, or after the latest event with \"latest\"")
	cmd.Flags().StringSliceVar(&stream.Kinds, "kind", nil, "only this `KIND`, such as turn.finished, or group, such as tool")
	return asClient(cmd, func(r remote) (err error) {
		if stream.NoFollow, stream.Latest = !follow, after == "latest"; !stream.Latest {
			if stream.After, err = agent.ParseCursor(after); err != nil {
				return err
			}
		}
		events := r.Events
		if len(r.args) > 0 {
			events = r.Session(r.args[0]).Events
		}
		for event, err := range events(r.ctx, stream) {
			if err == nil {
				err = r.one(event, eventLine(event, len(r.args) == 0))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func eventLine(e agent.Event, withSession bool) string {
	cells := []string{e.Time.Local().Format(time.TimeOnly)}
	if withSession {
		cells = append(cells, e.Session)
	}
	return termtext.Line(strings.Join(append(cells, fmt.Sprintf("%4d  %-20s", e.Seq, e.Kind), termtext.Short(string(e.Data), 200)), "  ")) + "\n"
}
