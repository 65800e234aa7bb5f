package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/suggest"
	"github.com/drover-runtime/drover/internal/termtext"
	"github.com/drover-runtime/drover/policy"
)

type checkFlags struct {
	fleet, task, policy string
	rules               agent.Policy
	workspace, args     string
	json                bool
}

func policyCommand() *cobra.Command {
	var flags checkFlags
	check := &cobra.Command{
		Use:   "check [flags] TOOL [COMMAND or PATH]",
		Short: "Explain what a policy decides for a tool call",
		Long: `Explain what a policy decides for a tool call, and by which rule. Nothing is run.

The policy is a task's, a policy file's or the default one, plus the rules in flags.`,
		Example: `  orchestrator policy check --deny-pattern "rm -rf" run_command "cd /tmp && rm -fr build"
  orchestrator policy check --fleet examples/fleet.yaml --task changelog write_file CHANGELOG.md`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			text, err := flags.explain(args[0], args[1:])
			if err == nil {
				_, err = fmt.Fprint(cmd.OutOrStdout(), text)
			}
			return err
		},
	}
	set := check.Flags()
	set.StringVar(&flags.fleet, "fleet", "", "take the policy and workspace of a task in this fleet `FILE`")
	set.StringVar(&flags.task, "task", "", "the task's `ID`, if the fleet has several")
	set.StringVar(&flags.policy, "policy", "", "take the policy from this YAML or JSON `FILE`")
	set.StringVar((*string)(&flags.rules.Mode), "mode", "", "interactive, restricted, unrestricted or external")
	set.StringArrayVar(&flags.rules.Allow, "allow", nil, "add a `RULE` to the allow list")
	set.StringArrayVar(&flags.rules.Deny, "deny", nil, "add a `RULE` to the deny list")
	set.StringArrayVar(&flags.rules.AllowPatterns, "allow-pattern", nil, "allow the commands that match `PATTERN`")
	set.StringArrayVar(&flags.rules.DenyPatterns, "deny-pattern", nil, "deny the commands that match `PATTERN`")
	set.StringVar(&flags.rules.Yolo, "yolo", "", "a yolo `PATTERN`, such as allow:read,write")
	set.StringVar(&flags.workspace, "workspace", "", "the agent's `DIR` (default: the task's, or else the current one)")
	set.StringVar(&flags.args, "args", "", "the call's arguments as a `JSON` object, in place of a command or path")
	set.BoolVar(&flags.json, "json", false, "print a JSON object")

	group := &cobra.Command{
		Use: "policy", Short: "Inspect policies", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	group.AddCommand(check)
	return group
}

func (flags checkFlags) explain(tool string, operands []string) (string, error) {
	spec, err := flags.spec()
	if err != nil {
		return "", err
	}
	rules, err := policy.Compile(spec.Policy, autohand.Catalog(), spec.Workspace)
	if err != nil {
		return "", err
	}
	request, err := flags.request(tool, operands)
	if err != nil {
		return "", err
	}
	// A session's home is a private folder, which ~ stands for.
	call := autohand.Home{Dir: "/session"}.Describe(request, spec.Workspace)
	verdict := rules.Evaluate(call, policy.Situation{AddDirs: spec.AddDirs})
	if flags.json {
		return jsonLine(struct {
			agent.Verdict
			Call agent.ToolCall `json:"call"`
		}{verdict, call}), nil
	}
	subject := cmp.Or(call.Command, call.Implies, strings.Join(slices.Concat(call.Reads, call.Writes), ", "))
	return fmt.Sprintf("%s\n  call    %s\n  rule    %s\n  reason  %s\n", verdict.Action,
		termtext.Line(strings.TrimSpace(fmt.Sprintf("%s (%s) %s", call.Tool, call.Class, subject))),
		termtext.Line(verdict.Rule), termtext.Line(verdict.Reason)), nil
}

func (flags checkFlags) spec() (spec agent.Spec, err error) {
	switch {
	case flags.fleet != "" && flags.policy != "":
		err = agent.Errorf(agent.ErrInvalid, "give --fleet or --policy, not both")
	case flags.fleet != "":
		spec, err = taskSpec(flags.fleet, flags.task)
	case flags.task != "":
		err = agent.Errorf(agent.ErrInvalid, "--task needs --fleet")
	case flags.policy != "":
		spec.Policy, err = fleet.LoadPolicy(flags.policy)
	}
	if err != nil {
		return spec, err
	}
	p, more := &spec.Policy, flags.rules
	p.Mode, p.Yolo = cmp.Or(more.Mode, p.Mode), cmp.Or(more.Yolo, p.Yolo)
	p.Allow, p.AllowPatterns = slices.Concat(p.Allow, more.Allow), slices.Concat(p.AllowPatterns, more.AllowPatterns)
	p.Deny, p.DenyPatterns = slices.Concat(p.Deny, more.Deny), slices.Concat(p.DenyPatterns, more.DenyPatterns)

	dir, err := filepath.Abs(cmp.Or(flags.workspace, spec.Workspace, "."))
	if err == nil {
		spec.Workspace, err = filepath.EvalSymlinks(dir)
	}
	if info, statErr := os.Stat(dir); err != nil || statErr != nil || !info.IsDir() {
		return spec, agent.Errorf(agent.ErrBadWorkspace, "the workspace %s is not a folder", dir)
	}
	return spec, nil
}

func taskSpec(path, id string) (agent.Spec, error) {
	f, err := fleet.Load(path)
	if err != nil {
		return agent.Spec{}, err
	}
	var ids []string
	for _, task := range f.Tasks {
		if task.ID == id || id == "" && len(f.Tasks) == 1 {
			return task.Spec, nil
		}
		ids = append(ids, task.ID)
	}
	if id == "" {
		return agent.Spec{}, agent.Errorf(agent.ErrInvalid, "%s has %d tasks; pick one, as with --task %s", path, len(ids), ids[0])
	}
	return agent.Spec{}, agent.Errorf(agent.ErrInvalid, "%s has no task %q%s", path, id, suggest.Hint(id, ids))
}

// request is what the CLI would send for the call.
func (flags checkFlags) request(tool string, operands []string) (agent.HookPermissionRequest, error) {
	catalog := autohand.Catalog()
	if tool = strings.ToLower(tool); catalog.Aliases[tool] != nil {
		tool, _, _ = strings.Cut(catalog.Aliases[tool][0], ":")
	}
	request := agent.HookPermissionRequest{Tool: tool}
	class := autohand.Home{}.Describe(request, "/").Class
	if _, known := catalog.Classes[tool]; !known && class == agent.ClassOther {
		return request, agent.Errorf(agent.ErrInvalid, "there is no tool %q%s", tool, suggest.Hint(tool, slices.Sorted(maps.Keys(catalog.Classes))))
	}
	switch {
	case flags.args != "" && len(operands) > 0:
		return request, agent.Errorf(agent.ErrInvalid, "give --args or a command or path, not both")
	case flags.args != "":
		var object map[string]json.RawMessage
		if err := json.Unmarshal([]byte(flags.args), &object); err != nil || object == nil {
			return request, agent.Errorf(agent.ErrInvalid, `--args must be a JSON object, such as '{"path": "go.mod"}'`)
		}
		request.Args = json.RawMessage(flags.args)
	case len(operands) == 0 && class == agent.ClassShell:
		return request, agent.Errorf(agent.ErrInvalid, "%s needs a command, in quotes", tool)
	case len(operands) == 0:
	case class == agent.ClassShell:
		request.Args = codec.MustMarshal(map[string]string{"command": operands[0]})
	default:
		request.Args = codec.MustMarshal(map[string]string{"path": operands[0]})
		call := autohand.Home{}.Describe(request, "/")
		if bare := (autohand.Home{}).Describe(agent.HookPermissionRequest{Tool: tool}, "/"); class != agent.ClassRead && slices.Equal(call.Writes, bare.Writes) {
			return request, agent.Errorf(agent.ErrInvalid, "%s takes neither a command nor one path; give its arguments with --args", tool)
		}
	}
	return request, nil
}
