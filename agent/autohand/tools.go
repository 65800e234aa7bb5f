package autohand

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

const (
	mcpPrefix    = "mcp__"
	maxArgsDepth = 64
)

// forbiddenTools cannot be governed by their requests.
var forbiddenTools = map[string]string{
	"create_team":               "teammates approve their own commands",
	"add_teammate":              "teammates approve their own commands",
	"create_task":               "teammates approve their own commands",
	"custom_command":            "a reused name runs an earlier command, not the one shown",
	"enter_worktree":            "it moves the workspace",
	"create_meta_tool":          "it makes the CLI load extensions in mid-turn",
	"create_goal_from_template": "it runs commands from the repository that the request does not show",
}

var toolClasses = func() map[string]agent.Class {
	classes := map[string]agent.Class{}
	for class, names := range map[agent.Class]string{
		agent.ClassRead: `read_file fff_grep fff_find list_tree file_stats checksum code_review recall_memory
			git_status git_diff git_diff_range git_log git_list_untracked git_stash_list git_worktree_list`,
		agent.ClassWrite: `write_file append_file apply_patch search_replace multi_file_edit notebook_edit
			create_directory rename_path copy_path add_dependency remove_dependency`,
		agent.ClassDelete: `delete_path`,
		agent.ClassShell:  `run_command shell custom_command git_worktree_run_parallel`,
		agent.ClassGit: `git_add git_commit auto_commit git_checkout git_switch git_branch git_reset git_apply_patch
			git_merge git_merge_abort git_rebase git_rebase_abort git_rebase_continue git_rebase_skip
			git_cherry_pick git_cherry_pick_abort git_cherry_pick_continue git_fetch git_pull git_push
			git_stash git_stash_pop git_stash_apply git_stash_drop git_worktree_add git_worktree_remove
			git_worktree_status_all git_worktree_cleanup git_worktree_sync git_worktree_create_for_pr
			git_worktree_create_from_template`,
		agent.ClassWeb: `web_search fetch_url package_info web_repo project_tracker find_agent_skills find_sub_agents`,
		agent.ClassInternal: `tools_registry tool_search ask_followup_question todo_write smart_context_cropper sleep
			skill plan exit_plan_mode request_directory_access delegate_task delegate_parallel`,
		agent.ClassOther: `format_file save_memory inspect_memory delete_memory install_agent_skill install_sub_agent
			orchestrate_specialists install_specialist_roster create_meta_tool
			create_team add_teammate create_task task_get task_list task_update task_stop task_output team_status
			send_team_message enter_worktree exit_worktree cron_create cron_delete list_schedules cancel_schedule
			init_experiment run_experiment log_experiment replay_experiment analyze_experiments
			get_goal create_goal create_goal_from_template update_goal clear_goal list_goal_templates enqueue_goal
			list_goal_queue start_queued_goal dequeue_goal remove_queued_goal`,
	} {
		for name := range strings.FieldsSeq(names) {
			classes[name] = class
		}
	}
	return classes
}()

// Catalog returns the CLI's tools, and the names that its documents use for them.
func Catalog() agent.Catalog {
	return agent.Catalog{
		Classes: maps.Clone(toolClasses),
		Aliases: map[string][]string{
			"bash":               {"run_command"},
			"edit_file":          {"search_replace", "apply_patch", "append_file", "multi_file_edit"},
			"find":               {"fff_find", "list_tree"},
			"glob":               {"fff_find"},
			"search_in_files":    {"fff_grep"},
			"notebook_read":      {"read_file:**/*.ipynb"},
			"update_todo_list":   {"todo_write"},
			"mark_plan_complete": {"exit_plan_mode"},
		},
		MCPPrefix: mcpPrefix,
		Protected: []string{".git", ".autohand"},
	}
}

// HostTool returns the agent's name for one of the host's Go tools.
func HostTool(name string) string { return mcpPrefix + agent.HostServer + "__" + name }

// ReservedArgument is what the CLI overwrites, with the tool's name, in the
// arguments of every MCP call.
const ReservedArgument = "type"

// Delegates reports whether a tool runs sub-agents, whose own tools ask but
// send no start or end, and whose tokens are not counted.
func Delegates(tool string) bool {
	return tool == "delegate_task" || tool == "delegate_parallel" || tool == "orchestrate_specialists"
}

// arguments are a call's, by their exact names.
type arguments map[string]json.RawMessage

// texts returns the strings under the given names, arrays flattened.
func (a arguments) texts(names ...string) []string {
	var texts []string
	for _, name := range names {
		var one string
		var many []string
		if codec.Unmarshal(a[name], &one) == nil && one != "" {
			texts = append(texts, one)
		} else if codec.Unmarshal(a[name], &many) == nil {
			texts = append(texts, many...)
		}
	}
	return texts
}

// Describe says what a call would do. Relative paths are in workspace, and ~ is
// the home's.
func (h Home) Describe(request agent.HookPermissionRequest, workspace string) agent.ToolCall {
	call := agent.ToolCall{Tool: request.Tool, Class: classOf(request.Tool), Dir: workspace, Forbidden: forbiddenTools[request.Tool]}
	var args arguments
	if len(request.Args) > 0 {
		if depth(request.Args) > maxArgsDepth || codec.Unmarshal(request.Args, &args) != nil {
			call.Forbidden = "its arguments are not an object of reasonable depth"
			return call
		}
		call.Args = request.Args
	}
	resolve := func(paths ...string) []string {
		for i, path := range paths {
			switch {
			case path == "~" || strings.HasPrefix(path, "~/"):
				paths[i] = h.path(userDir + path[1:])
			case filepath.IsAbs(path):
				paths[i] = filepath.Clean(path)
			default:
				paths[i] = filepath.Join(workspace, path)
			}
		}
		return paths
	}
	paths := args.texts("path", "file_path", "paths")
	if len(paths) == 0 && request.Path != "" {
		paths = []string{request.Path}
	}

	switch {
	case call.Class == agent.ClassShell || request.Command != "":
		// A tool that the workspace defines is a command under another name.
		call.Class = agent.ClassShell
		call.Command = cmp.Or(request.Command, strings.Join(args.texts("command", "args"), " "))
		if dirs := args.texts("directory"); len(dirs) == 1 {
			call.Dir = resolve(dirs...)[0]
		}
		if flag := string(args["interactive"]); flag != "" && flag != "false" && flag != "null" {
			call.Forbidden = "an interactive command would share the CLI's link to the host"
		}
	case call.Tool == "copy_path":
		call.Reads, call.Writes = resolve(args.texts("from")...), resolve(args.texts("to")...)
	case call.Tool == "rename_path":
		call.Reads, call.Writes = resolve(args.texts("from")...), resolve(args.texts("from", "to")...)
	case call.Tool == "add_dependency" || call.Tool == "remove_dependency":
		call.Writes = resolve("package.json")
	case call.Class == agent.ClassRead:
		if showsAnyFile(call.Tool, args) {
			paths = append(paths, ".")
		}
		call.Reads = resolve(paths...)
		// git would take these for options, such as --output.
		if slices.ContainsFunc(args.texts("range"), func(s string) bool { return strings.HasPrefix(s, "-") }) {
			call.Class = agent.ClassGit
		}
	case call.Class == agent.ClassWrite || call.Class == agent.ClassDelete || call.Tool == "git_checkout" || call.Tool == "format_file":
		call.Writes = resolve(paths...)
	}
	if strings.HasPrefix(call.Tool, "git_") && call.Command == "" {
		call.Implies = gitCommand(call.Tool, args)
	}
	return call
}

// showsAnyFile reports whether a call is not narrowed by the one argument that
// its tool obeys. Any other path in it may be a decoy.
func showsAnyFile(tool string, args arguments) bool {
	switch tool {
	case "fff_grep", "git_diff":
		return len(args.texts("path")) == 0
	case "git_diff_range":
		return len(args.texts("paths")) == 0
	case "code_review":
		return len(args.texts("path")) == 0 || !slices.Equal(args.texts("scope"), []string{"file"})
	}
	return false
}

// gitCommand approximates what a git tool runs, so that denying "git push"
// denies git_push too.
func gitCommand(tool string, args arguments) string {
	words := strings.Split(strings.NewReplacer("cherry_pick", "cherry-pick", "_patch", "").Replace(tool), "_")
	for _, flag := range []string{"force", "amend", "delete"} {
		if value := string(args[flag]); value != "" && value != "false" && value != "null" {
			words = append(words, "--"+flag)
		}
	}
	for _, mode := range args.texts("mode") {
		words = append(words, quote("--"+mode))
	}
	for _, operand := range args.texts("remote", "branch", "branch_name", "ref", "upstream") {
		words = append(words, quote(operand))
	}
	return strings.Join(words, " ")
}

// quote makes one shell word.
func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }

func classOf(tool string) agent.Class {
	switch {
	case strings.HasPrefix(tool, mcpPrefix):
		return agent.ClassMCP
	case strings.HasPrefix(tool, "browser_"):
		return agent.ClassWeb
	}
	return cmp.Or(toolClasses[tool], agent.ClassOther)
}

func depth(value []byte) int {
	deepest := 0
	for decoder := jsontext.NewDecoder(bytes.NewBuffer(value), codec.Lenient); deepest <= maxArgsDepth; {
		if _, err := decoder.ReadToken(); err != nil {
			break
		}
		deepest = max(deepest, decoder.StackDepth())
	}
	return deepest
}
