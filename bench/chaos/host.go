package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"path/filepath"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

const hostArgument = "host"

// defect makes the host break a promise on purpose, to show that the checks can fail.
type defect string

const (
	dropsPrompts    defect = "drops-prompts"
	allowsAnything  defect = "allows-anything"
	leavesProcesses defect = "leaves-processes"
)

func recordPath(root string) string { return filepath.Join(root, "record", "simulators.jsonl") }

// pipes joins the two ends of a link between the driver and a host.
type pipes struct {
	io.Reader
	io.WriteCloser
}

// serveIfHost does not return in a process that the driver started as its host.
func serveIfHost() {
	if len(os.Args) != 4 || os.Args[1] != hostArgument {
		return
	}
	if err := serve(os.Args[2], defect(os.Args[3])); err != nil {
		fmt.Fprintln(os.Stderr, "chaos: host:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func serve(root string, flaw defect) error {
	config := runtime.Config{
		Dir: filepath.Join(root, "data"), CLI: agenttest.Recording(agenttest.Simulator(), recordPath(root)),
		Confinement: runtime.Confinement{Write: []string{filepath.Dir(recordPath(root))}},
		KeepFor:     10 * time.Minute, MaxLive: 100_000, IdleTimeout: 24 * time.Hour,
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
	}
	rt, err := runtime.Open(context.Background(), config)
	if err != nil {
		return err
	}
	server := rpc.NewServer()
	if err := server.Register(&Host{context.Background(), rt, flaw}); err != nil {
		return err
	}
	server.ServeCodec(jsonrpc.NewServerCodec(pipes{os.Stdin, os.Stdout}))
	if flaw == leavesProcesses {
		return rt.Detach()
	}
	return rt.Close()
}

// Host is the runtime as the driver calls it. An answer is an acknowledgement.
type Host struct {
	ctx  context.Context
	rt   *runtime.Runtime
	flaw defect
}

// Create makes a session that no number of crashes parks.
func (h *Host) Create(key string, info *agent.SessionInfo) error {
	spec := agent.Spec{
		Key: key, Policy: agent.Policy{AllowPatterns: []string{allowedCommand + " *"}},
		Recovery: agent.Recovery{MaxRestarts: 1e6, Window: time.Second, Backoff: time.Millisecond, MaxBackoff: 10 * time.Millisecond, MaxContinues: 1e6},
	}
	if h.flaw == allowsAnything {
		spec.Policy.Mode = agent.ModeUnrestricted
	}
	s, err := h.rt.Create(h.ctx, spec)
	if err != nil {
		return err
	}
	return h.Info(s.ID(), info)
}

func (h *Host) Info(id string, info *agent.SessionInfo) error {
	s, err := h.rt.Get(h.ctx, id)
	if err == nil {
		*info, err = s.Info(h.ctx)
	}
	return err
}

// Prompting is a prompt for a session.
type Prompting struct {
	Session string
	Prompt  agent.Prompt
}

func (h *Host) Prompt(p Prompting, id *agent.TurnID) error {
	s, err := h.rt.Get(h.ctx, p.Session)
	if err != nil {
		return err
	}
	if h.flaw == dropsPrompts {
		p.Prompt.Text = "Nothing."
	}
	turn, err := s.Send(h.ctx, p.Prompt)
	if err == nil {
		*id = turn.ID()
	}
	return err
}

// Deciding is a decision on an approval.
type Deciding struct {
	Approval string
	Action   agent.Action
}

func (h *Host) Decide(d Deciding, approval *agent.Approval) (err error) {
	*approval, err = h.rt.Approvals().Decide(h.ctx, d.Approval, agent.Decision{Action: d.Action})
	return err
}

// Follow returns the next events of all sessions, or none after a short wait.
func (h *Host) Follow(after agent.Cursor, events *[]agent.Event) error {
	ctx, cancel := context.WithTimeout(h.ctx, 100*time.Millisecond)
	defer cancel()
	*events = []agent.Event{}
	caughtUp := runtime.WhenCaughtUp(func() {
		if len(*events) > 0 {
			cancel()
		}
	})
	for event, err := range h.rt.Events(ctx, runtime.After(after), caughtUp) {
		if err != nil && ctx.Err() == nil {
			return err
		}
		if err == nil {
			*events = append(*events, event)
		}
	}
	return nil
}

// Stored is all that the host has on record of a session.
type Stored struct {
	Info      agent.SessionInfo
	Events    []agent.Event
	Approvals []agent.Approval
	Audit     []agent.AuditRecord
}

func (h *Host) Stored(id string, stored *Stored) error {
	s, err := h.rt.Get(h.ctx, id)
	if err != nil {
		return err
	}
	for event, err := range s.Events(h.ctx, runtime.NoFollow()) {
		if err != nil {
			return err
		}
		stored.Events = append(stored.Events, event)
	}
	if stored.Approvals, err = allPages(func(p agent.Paging) (agent.Page[agent.Approval], error) {
		return h.rt.Approvals().List(h.ctx, agent.ApprovalFilter{Session: id, All: true, Paging: p})
	}); err != nil {
		return err
	}
	if stored.Audit, err = allPages(func(p agent.Paging) (agent.Page[agent.AuditRecord], error) {
		return h.rt.Audit().List(h.ctx, agent.AuditFilter{Session: id, Paging: p})
	}); err != nil {
		return err
	}
	return h.Info(id, &stored.Info)
}

func allPages[T any](list func(agent.Paging) (agent.Page[T], error)) (items []T, err error) {
	for paging := (agent.Paging{Limit: 1000}); ; {
		page, err := list(paging)
		if items = append(items, page.Items...); err != nil || page.Next == "" {
			return items, err
		}
		paging.After = page.Next
	}
}
