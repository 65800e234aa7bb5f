package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

func psCommand() *cobra.Command {
	var filter agent.SessionFilter
	cmd := &cobra.Command{Use: "ps", Short: "List a server's sessions", Args: cobra.NoArgs}
	cmd.Flags().StringVar((*string)(&filter.State), "state", "", "only those in this `STATE`, such as waiting or parked")
	cmd.Flags().StringVar(&filter.Search, "search", "", "only those with `TEXT` in their name or ID")
	return asClient(cmd, func(r remote) error {
		nodes, err := r.Nodes(r.ctx)
		if err != nil {
			return err
		}
		headings := "ID STATE QUEUED APPROVALS RESTARTS TOKENS UPDATED NAME"
		if len(nodes) > 0 {
			headings = strings.Replace(headings, "STATE", "STATE NODE", 1)
		}
		sessions := client.All(func(paging agent.Paging) (agent.Page[agent.SessionInfo], error) {
			filter.Paging = paging
			return r.List(r.ctx, filter)
		})
		return printTable(r.printer, sessions, headings, func(s agent.SessionInfo) []string {
			state, tokens := string(s.State), fmt.Sprint(s.Tokens.Total)
			if s.Fault != nil {
				state += " (" + string(s.Fault.Code) + ")"
			}
			if s.Tokens.Incomplete {
				tokens += "+"
			}
			cells := []string{s.ID, state}
			if len(nodes) > 0 {
				cells = append(cells, s.Node)
			}
			return append(cells, strconv.Itoa(s.Queued), strconv.Itoa(s.Pending), strconv.Itoa(s.Restarts), tokens, clockTime(s.UpdatedAt), s.Spec.Name)
		})
	})
}

func startCommand() *cobra.Command {
	var wanted api.NewSession
	var policyFile, mode string
	cmd := &cobra.Command{
		Use:     "start",
		Short:   "Start a session on a server, and print its ID",
		Example: `  orchestrator prompt $(orchestrator start --workspace repo --isolation worktree) "Fix the failing test"`,
		Args:    cobra.NoArgs,
	}
	set := cmd.Flags()
	set.StringVar(&wanted.Name, "name", "", "a `LABEL` for people")
	set.StringVar(&wanted.Profile, "profile", "", "the `NAME` of one of the server's profiles")
	set.StringVar(&wanted.Workspace, "workspace", "", "a `DIR` under the tenant's root (default: an empty scratch folder)")
	set.StringVar((*string)(&wanted.Isolation), "isolation", "", "worktree, copy or shared")
	set.StringVar(&wanted.Model, "model", "", "the model's `NAME`")
	set.StringVar(&policyFile, "policy", "", "take the policy from this YAML or JSON `FILE`")
	set.StringVar(&mode, "mode", "", "interactive, restricted or unrestricted")
	set.BoolVar(&wanted.Hibernated, "hibernated", false, "leave the CLI to be started by the first prompt")
	set.StringVar(&wanted.Key, "key", "", "an idempotency `KEY`: the same one gives the same session")
	return asClient(cmd, func(r remote) (err error) {
		if policyFile != "" {
			if wanted.Policy, err = fleet.LoadPolicy(policyFile); err != nil {
				return err
			}
		}
		wanted.Policy.Mode = cmp.Or(agent.Mode(mode), wanted.Policy.Mode)
		info, err := r.Start(r.ctx, wanted)
		if err != nil {
			return err
		}
		return r.one(info, termtext.Line(info.ID)+"\n")
	})
}

func stopCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stop SESSION...", Short: "Abort sessions' turns and end their processes", Args: cobra.MinimumNArgs(1)}
	return asClient(cmd, func(r remote) (failed error) {
		for _, id := range r.args {
			info, err := r.Session(id).Stop(r.ctx)
			if err == nil {
				err = r.one(info, termtext.Line(info.ID+" is "+string(info.State))+"\n")
			}
			failed = errors.Join(failed, err)
		}
		return failed
	})
}
