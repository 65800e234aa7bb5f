package session

import (
	"fmt"
	"slices"

	"github.com/drover-runtime/drover/agent"
)

// Staged edits go to the store as they come, and Drover writes the accepted
// ones itself, so a review is the same with or without the process.

func (m *machine) beginStaging(batchID string) {
	if !m.Info.Spec.ReviewChanges {
		m.command(Command{WriteThrough: &WriteThrough{BatchID: batchID}})
	} else if m.Review == nil {
		m.Review = &Review{BatchID: batchID, Turn: m.Turn.ID, Phase: Staging}
	}
}

func (m *machine) stage(change agent.StagedChange) {
	if m.Review == nil || m.Review.Phase != Staging {
		return
	}
	for _, tool := range m.attempt().Open {
		if tool.ID != "" {
			change.ToolName = tool.Tool // the CLI leaves it empty
		}
	}
	m.Review.Count++
	m.out.Change.Staged = append(m.out.Change.Staged, change)
}

func (m *machine) endStaging() {
	switch review := m.Review; {
	case review == nil || review.Phase != Staging:
	case review.Count == 0:
		m.Review = nil
	default:
		review.Phase = Preparing
		if m.Process.Phase == Up {
			m.do(DiscardChanges{BatchID: review.BatchID})
		}
		m.do(PrepareReview{})
	}
}

// resumeReview repeats the effect that was under way when the host ended.
func (m *machine) resumeReview() {
	if !m.reviewBusy() {
		return
	}
	if m.Review.Phase == Preparing {
		m.do(PrepareReview{})
	} else {
		m.reviewDecided(m.reviewAsk())
	}
}

func (m *machine) reviewAsk() *Ask {
	return m.Asks[slices.IndexFunc(m.Asks, func(ask *Ask) bool { return ask.Kind == agent.ApprovalChanges })]
}

// ReviewReady holds the diffs of the staged edits, one for each file.
type ReviewReady struct{ Changes []agent.Change }

func (in ReviewReady) apply(m *machine) error {
	if m.Review == nil || m.Review.Phase != Preparing {
		return nil
	}
	m.Review.Phase = Deciding
	call := agent.ToolCall{Tool: "apply_changes", Class: agent.ClassWrite, Dir: m.Info.Workspace}
	for _, change := range in.Changes {
		call.Writes = append(call.Writes, change.Path)
	}
	m.ask(agent.Approval{
		Turn: m.Review.Turn, Kind: agent.ApprovalChanges, Call: call, Changes: in.Changes,
		Description: fmt.Sprintf("Apply changes to %d file(s)?", len(in.Changes)),
		Reason:      "the session's edits are reviewed",
	})
	return nil
}

func (m *machine) reviewDecided(ask *Ask) {
	if ask.Decision.Action == agent.Deny {
		m.endReview(ask)
		return
	}
	m.Review.Phase = Applying
	m.do(ApplyChanges{Selected: ask.Decision.Selected})
}

// ChangesApplied gives, for each accepted change, "" or why it was not applied.
type ChangesApplied struct{ Conflicts map[string]string }

func (in ChangesApplied) apply(m *machine) error {
	if m.Review == nil || m.Review.Phase != Applying {
		return nil
	}
	ask := m.reviewAsk()
	ask.Changes = slices.Clone(ask.Changes)
	for i := range ask.Changes {
		change := &ask.Changes[i]
		conflict, accepted := in.Conflicts[change.ID]
		change.Applied, change.Conflict = accepted && conflict == "", conflict
	}
	m.endReview(ask)
	return nil
}

func (m *machine) endReview(ask *Ask) {
	var conflicts []string
	for _, change := range ask.Changes {
		if change.Conflict != "" {
			conflicts = append(conflicts, change.Path)
		}
		if !change.Applied && ask.Turn == m.turnID() {
			m.Turn.note(fmt.Sprintf("Your edit to %s was not applied.", change.Path))
		}
	}
	m.delivered(ask, conflicts)
	m.Review, m.out.Change.Unstage = nil, true
}
