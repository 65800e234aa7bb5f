package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// requestOf shortens nothing: what is not shown cannot be judged.
func requestOf(a agent.Approval) string {
	var changes []string
	for _, change := range a.Changes {
		changes = append(changes, change.Type+" "+change.Path)
	}
	return cmp.Or(strings.Join(changes, ", "), a.Call.Command, string(a.Call.Args), a.Description)
}

// approvalFields is the question that run asks, less its line about the task.
func approvalFields(a agent.Approval) string {
	_, fields, _ := strings.Cut(strings.TrimLeft(describeApproval(&fleet.Task{}, a), "\n"), "\n")
	return fields
}

func statusOf(a agent.Approval) string {
	if a.Decision == nil {
		return string(a.Status)
	}
	return string(a.Decision.Action) + " by " + a.Decision.By
}

func approvalsCommand() *cobra.Command {
	var filter agent.ApprovalFilter
	cmd := &cobra.Command{Use: "approvals [ID]", Short: "List the pending approvals, or show one with its diffs", Args: cobra.MaximumNArgs(1)}
	cmd.Flags().StringVar(&filter.Session, "session", "", "only those of the session with this `ID`")
	cmd.Flags().BoolVar(&filter.All, "all", false, "also those that are no longer pending")
	return asClient(cmd, func(r remote) error {
		if len(r.args) > 0 {
			a, err := r.Approval(r.ctx, r.args[0])
			if err != nil {
				return err
			}
			return r.one(a, termtext.Line(fmt.Sprintf("%s of session %s: %s", a.ID, a.Session, statusOf(a)))+"\n"+approvalFields(a))
		}
		approvals := client.All(func(paging agent.Paging) (agent.Page[agent.Approval], error) {
			filter.Paging = paging
			return r.Approvals(r.ctx, filter)
		})
		return printTable(r.printer, approvals, "ID SESSION STATUS TOOL REQUEST", func(a agent.Approval) []string {
			return []string{a.ID, a.Session, statusOf(a), cmp.Or(a.Call.Tool, string(a.Kind)), requestOf(a)}
		})
	})
}

func decideCommand(action agent.Action) *cobra.Command {
	answer := api.Answer{Action: action}
	cmd := &cobra.Command{Args: cobra.ExactArgs(1)}
	set := cmd.Flags()
	set.StringVar((*string)(&answer.Remember), "remember", "", "decide the same action so for this `SCOPE`: session, project or tenant")
	set.StringVar(&answer.Reason, "reason", "", "put this `TEXT` on record")
	if action == agent.Allow {
		cmd.Use, cmd.Short = "approve ID", "Allow what an approval asks"
		set.StringVar(&answer.RunInstead, "run-instead", "", "run this `COMMAND` in place of the agent's")
		set.StringArrayVar(&answer.Selected, "select", nil, "accept only the change with this `ID`; may be repeated")
	} else {
		cmd.Use, cmd.Short = "deny ID", "Refuse what an approval asks"
		set.StringVar(&answer.Advice, "advice", "", "tell the agent this `TEXT`")
	}
	return asClient(cmd, func(r remote) error {
		a, err := r.Decide(r.ctx, r.args[0], answer)
		if err != nil {
			return err
		}
		return r.one(a, termtext.Line(statusOf(a)+": "+termtext.Short(requestOf(a), 200))+"\n")
	})
}

func auditCommand() *cobra.Command {
	var filter agent.AuditFilter
	var since, until string
	cmd := &cobra.Command{Use: "audit", Short: "Print the record of decisions and tool runs", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&filter.Session, "session", "", "only those of the session with this `ID`")
	cmd.Flags().StringVar(&filter.Tool, "tool", "", "only those of the tool with this `NAME`")
	cmd.Flags().StringVar(&since, "since", "", "from this `TIME`: a date, an RFC 3339 time, or an age such as 2h")
	cmd.Flags().StringVar(&until, "until", "", "before this `TIME`")
	return asClient(cmd, func(r remote) error {
		if err := cmp.Or(parseMoment("--since", since, &filter.Since), parseMoment("--until", until, &filter.Until)); err != nil {
			return err
		}
		records := client.All(func(paging agent.Paging) (agent.Page[agent.AuditRecord], error) {
			filter.Paging = paging
			return r.Audit(r.ctx, filter)
		})
		return printTable(r.printer, records, "TIME SESSION KIND TOOL RESULT BY ARGUMENTS", func(a agent.AuditRecord) []string {
			return []string{
				clockTime(a.Time), a.Session, string(a.Kind), a.Tool, cmp.Or(string(a.Action), a.Outcome),
				termtext.Short(cmp.Or(a.By, a.Rule), 40), termtext.Short(cmp.Or(string(a.Args), a.Reason), 200),
			}
		})
	})
}

// parseMoment takes a date, or a time without a zone, as local.
func parseMoment(flag, text string, moment *time.Time) error {
	if text == "" {
		return nil
	}
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		*moment = time.Now().Add(-age)
		return nil
	}
	for _, layout := range []string{time.RFC3339, time.DateTime, time.DateOnly} {
		if parsed, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*moment = parsed
			return nil
		}
	}
	return agent.Errorf(agent.ErrInvalid, "%s is %.40q; use a date such as 2026-01-31, an RFC 3339 time, or an age such as 2h", flag, text)
}
