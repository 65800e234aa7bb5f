package main

import (
	"encoding/json"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
)

// promise is one of Drover's, as a breach names it.
type promise string

const (
	durable    promise = "what was acknowledged is on disk"
	gapless    promise = "events have no gap or duplicate"
	exact      promise = "recovery attaches the exact session"
	reported   promise = "interruptions are reported, and nothing is repeated"
	governed   promise = "nothing runs undecided"
	contained  promise = "no process outlives its session"
	unaffected promise = "agents outlive the host"
)

type breach struct {
	promise promise
	detail  string
}

func (b breach) String() string { return fmt.Sprintf("BROKEN: %s: %s", b.promise, b.detail) }

// findings are all that is known after a run.
type findings struct {
	sessions []*evidence
	// left are the processes that were still there after the last host had closed.
	left                 []string
	samples              []Sample
	clis, keepers, hosts int64
	took                 time.Duration
}

// evidence is one session as the driver, the simulators and the host recall it.
type evidence struct {
	account
	lives []*life
	Stored
}

func (f *findings) summary() string {
	var prompts, decisions, events, tools int
	kinds := map[agent.Kind]int{}
	for _, e := range f.sessions {
		prompts, decisions, events, tools = prompts+len(e.prompts), decisions+len(e.decisions), events+len(e.Events), tools+len(e.deeds(agenttest.Ran))
		for _, event := range e.Events {
			kinds[event.Kind]++
		}
	}
	return fmt.Sprintf("%d simulated sessions, %s: killed %d CLIs, %d keepers and %d hosts\n"+
		"%d prompts and %d decisions acknowledged, %d events, %d tool calls, %d interruptions, %d adoptions, %d processes left",
		len(f.sessions), f.took.Round(time.Second), f.clis, f.keepers, f.hosts, prompts, decisions, events, tools,
		kinds[agent.TurnInterrupted{}.Kind()], kinds[agent.ProcessAdopted{}.Kind()], len(f.left))
}

// demand reports a breach unless something holds.
type demand func(holds bool, p promise, format string, args ...any)

func (f *findings) check() (breaches []breach) {
	for _, process := range f.left {
		breaches = append(breaches, breach{contained, "process " + process + " was left"})
	}
	for _, e := range f.sessions {
		must := func(holds bool, p promise, format string, args ...any) {
			if !holds {
				breaches = append(breaches, breach{p, e.id + ": " + fmt.Sprintf(format, args...)})
			}
		}
		j := e.readJournal(must)
		e.checkProcesses(j, must)
		e.checkPrompts(j, must)
		e.checkDecisions(j, must)
	}
	return breaches
}

func fingerprint(e agent.Event) uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, e.Seq, e.Turn, e.Kind, e.Time.UnixNano(), string(e.Data))
	return hash.Sum64()
}

// journal is what a session's events say.
type journal struct {
	queued   map[agent.TurnID]string
	outcomes map[agent.TurnID]agent.TurnStatus
	// heard is each process's last serial, and ready whether it was given the session.
	heard map[string]int
	ready map[string]bool
	// ended are the IDs of tool calls that ended, and unknown the commands that may have run.
	ended, unknown map[string]bool
}

func (e *evidence) readJournal(must demand) journal {
	j := journal{map[agent.TurnID]string{}, map[agent.TurnID]agent.TurnStatus{}, map[string]int{}, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	must(len(e.followed) <= len(e.Events), gapless, "%d events were delivered, and %d are stored", len(e.followed), len(e.Events))
	var speaker string
	var inTurn, cutShort bool
	for i, event := range e.Events {
		must(event.Seq == uint64(i+1), gapless, "event %d has the number %d", i+1, event.Seq)
		must(i >= len(e.followed) || e.followed[i] == fingerprint(event), gapless, "event %d is not the one that was delivered", i+1)
		var stamp struct {
			Process string
			Serial  int
		}
		if json.Unmarshal(event.Data, &stamp) == nil && stamp.Process != "" {
			must(stamp.Serial == j.heard[stamp.Process]+1, gapless, "event %d is notification %d of its CLI, after %d", event.Seq, stamp.Serial, j.heard[stamp.Process])
			speaker, j.heard[stamp.Process] = stamp.Process, stamp.Serial
		}
		switch p := event.Payload().(type) {
		case agent.TurnQueued:
			j.queued[event.Turn] = p.Text
		case agent.TurnFinished:
			j.outcomes[event.Turn] = p.Status
		case agent.ProcessReady:
			must(p.SavedSession == e.Info.SavedSession, exact, "event %d attached %s, not %s", event.Seq, p.SavedSession, e.Info.SavedSession)
			j.ready[speaker] = true
		case agent.ToolEnded:
			j.ended[p.ToolID] = true
		case agent.AgentTurnStarted:
			inTurn = true
		case agent.AgentTurnEnded:
			inTurn = false
		case agent.ProcessExited:
			inTurn, cutShort = false, cutShort || inTurn
		case agent.TurnInterrupted:
			cutShort = false
			for _, tool := range p.UnknownTools {
				j.unknown[tool.Summary] = true
			}
		case agent.AgentStarted:
			must(!cutShort, reported, "the CLI before event %d died in mid-turn, and nothing says so", event.Seq)
			cutShort = false
		}
	}
	return j
}

func (e *evidence) checkProcesses(j journal, must demand) {
	for i, l := range e.lives {
		must(!l.overlapped, contained, "CLI %d ran beside its successor", l.pid)
		must(j.heard[l.id] <= l.sent, gapless, "CLI %d sent %d notifications, and %d are stored", l.pid, l.sent, j.heard[l.id])
		// A keeper takes with it what it had not passed on, and a CLI that was
		// still starting when its host died is not adopted.
		if l.keeperStruck || !j.ready[l.id] {
			continue
		}
		unsent := 0
		if l.struck {
			unsent = 1 // the kill can fall between the record and the write
		}
		must(j.heard[l.id] >= l.sent-unsent, gapless, "CLI %d sent %d notifications, and %d are stored", l.pid, l.sent, j.heard[l.id])
		replaced := slices.ContainsFunc(e.lives[i+1:], func(later *life) bool { return j.ready[later.id] })
		must(l.struck || !replaced, unaffected, "CLI %d was replaced, though neither it nor its keeper was killed", l.pid)
	}
	for _, tool := range e.deeds(agenttest.Ran) {
		must(j.ended[tool.ToolID] || j.unknown[tool.Text], reported, "%q ran, and is reported neither as ended nor as unknown", tool.Text)
	}
}

func (e *evidence) deeds(kind agenttest.Deed) (entries []agenttest.Entry) {
	for _, l := range e.lives {
		for _, entry := range l.deeds {
			if entry.Deed == kind {
				entries = append(entries, entry)
			}
		}
	}
	return entries
}

func (e *evidence) checkPrompts(j journal, must demand) {
	got, repeated := map[string]bool{}, map[string]bool{}
	for _, prompt := range e.deeds(agenttest.Prompted) {
		must(prompt.Saved == e.Info.SavedSession, exact, "a prompt went to the conversation %s, not %s", prompt.Saved, e.Info.SavedSession)
		got[prompt.Text], repeated[prompt.Text] = true, repeated[prompt.Text] || prompt.Repeated
	}
	must(len(j.queued) <= len(e.prompts), reported, "%d prompts made %d turns", len(e.prompts), len(j.queued))
	for turn, text := range e.prompts {
		must(j.queued[turn] == text, durable, "turn %d is stored as %q, not %q", turn, j.queued[turn], text)
		must(j.outcomes[turn] == agent.TurnStatusCompleted, durable, "turn %d ended as %q", turn, j.outcomes[turn])
		must(got[text], durable, "the prompt of turn %d never reached a CLI", turn)
		must(!repeated[text], reported, "the prompt of turn %d was sent again to a conversation that held it", turn)
	}
}

func (e *evidence) checkDecisions(j journal, must demand) {
	stored, audited := map[string]agent.Action{}, map[string]agent.Action{}
	for _, approval := range e.Approvals {
		if approval.Decision != nil {
			stored[approval.ID] = approval.Decision.Action
		}
	}
	allowed := map[string]int{} // by command
	for _, record := range e.Audit {
		if record.Kind != agent.AuditDecision {
			continue
		}
		audited[record.Approval] = record.Action
		var args struct{ Command string }
		if json.Unmarshal(record.Args, &args) == nil && record.Action == agent.Allow && strings.HasPrefix(args.Command, allowedCommand+" ") {
			allowed[args.Command]++
		}
	}
	for id, decision := range e.decisions {
		must(stored[id] == decision.action, durable, "approval %s is stored as %q, not %q", id, stored[id], decision.action)
		must(audited[id] == decision.action, governed, "approval %s is audited as %q, not %q", id, audited[id], decision.action)
		if decision.action == agent.Allow {
			allowed[decision.command]++
		}
	}
	ran := map[string]int{}
	for _, tool := range e.deeds(agenttest.Ran) {
		ran[tool.Text]++
		must(ran[tool.Text] <= allowed[tool.Text], governed, "%q ran %d times on %d decisions", tool.Text, ran[tool.Text], allowed[tool.Text])
		must(ran[tool.Text] == 1, reported, "%q ran again", tool.Text)
	}
	for id, decision := range e.decisions {
		must(decision.action == agent.Deny || ran[decision.command] > 0 || j.unknown[decision.command], durable,
			"approval %s allowed %q, which neither ran nor is reported as unknown", id, decision.command)
	}
}
