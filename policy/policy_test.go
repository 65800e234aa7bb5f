package policy_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/policy"
)

func TestRules(t *testing.T) {
	w := newWorkspace(t)
	reads := list("read_file a.go", "git_status", "fff_grep", "todo_write")
	risky := list("write_file a.go", "delete_path a.go", "$ ls", "fetch_url", "mcp__tickets__list", "git_push", "save_memory", "unheard_of", "read", "read_file ../outside/a")
	forbidden := list("create_team", "add_teammate", "create_task", "custom_command", "enter_worktree")
	const unrestricted = agent.ModeUnrestricted
	for name, test := range map[string]struct {
		policy agent.Policy
		lapsed bool
		want   expected
	}{
		"the default asks":  {want: expected{allow: reads, ask: risky, deny: forbidden}},
		"default is a mode": {policy: agent.Policy{Mode: "default"}, want: expected{allow: reads, ask: risky}},
		"external asks":     {policy: agent.Policy{Mode: agent.ModeExternal}, want: expected{allow: reads, ask: risky}},
		"restricted":        {policy: agent.Policy{Mode: agent.ModeRestricted, Yolo: "allow:*", AllowPatterns: list("ls")}, want: expected{allow: reads, deny: risky}},
		"unrestricted":      {policy: agent.Policy{Mode: unrestricted}, want: expected{allow: slices.Concat(reads, risky), deny: forbidden}},
		"bypassPermissions": {policy: agent.Policy{Mode: "bypassPermissions"}, want: expected{allow: risky}},
		"an enabled tool is governed like any other": {
			policy: agent.Policy{EnableTools: list("create_team")}, want: expected{ask: list("create_team"), deny: list("add_teammate")},
		},
		"deny beats an allow pattern": {
			policy: agent.Policy{
				Allow: list("read_file", "write_file", "git_status"), Deny: list("delete_path", "run_command"),
				AllowPatterns: list("git *", "npm install"), DenyPatterns: list("rm -rf", "sudo"),
			},
			want: expected{
				allow: list("read_file a", "write_file a", "git_status"),
				deny:  list("$ git status", "$ npm install", "shell", "delete_path a", "git_log", "fff_grep", "fetch_url", "todo_write"),
			},
		},
		"an allow pattern adds to an allow list": {
			policy: agent.Policy{Allow: list("read_file"), AllowPatterns: list("git *", "npm install"), DenyPatterns: list("git push")},
			want: expected{
				allow: commands("git status", "npm install"), ask: commands("git show $REV"),
				deny: append(commands("npm install left-pad", "git status; ls", "git push"), "git_status"),
			},
		},
		"deny wins in every mode": {
			policy: agent.Policy{Mode: unrestricted, Yolo: "allow:*", Allow: list("*"), Deny: list("bash", "Web", "read_file"), EnableTools: list("custom_command")},
			want:   expected{allow: list("git_status"), deny: list("$ ls", "shell", "custom_command", "fetch_url", "browser_click", "read_file a")},
		},
		"documented names": {
			policy: agent.Policy{Allow: list("edit_file", "find", "glob", "search_in_files", "notebook_read", "update_todo_list", "mark_plan_complete")},
			want: expected{
				allow: list("search_replace a", "apply_patch a", "fff_find", "list_tree", "fff_grep", "read_file src/a.ipynb", "todo_write", "exit_plan_mode"),
				deny:  list("write_file a", "read_file a.go"),
			},
		},
		"denying writes denies deletes": {policy: agent.Policy{Deny: list("write")}, want: expected{deny: list("append_file a", "delete_path a", "copy_path a b")}},
		"allowing writes does not":      {policy: agent.Policy{Allow: list("write")}, want: expected{allow: list("append_file a"), deny: list("delete_path a")}},
		"MCP tools": {
			policy: agent.Policy{Allow: list("mcp__tickets", "mcp__wiki__get*", "mcp__db__query"), Deny: list("mcp__tickets__close")},
			want: expected{
				allow: list("mcp__tickets__list", "mcp__wiki__getPage", "mcp__db__query"),
				deny:  list("mcp__tickets__Close", "mcp__tickets2__list", "mcp__wiki__put", "mcp__db__query_all"),
			},
		},
		"deny patterns cover git tools": {
			policy: agent.Policy{Mode: unrestricted, DenyPatterns: list("git push", "git cherry-pick")},
			want:   expected{allow: list("git_pull"), deny: list("git_push", "git_cherry_pick")},
		},
		"yolo approves what it names": {
			policy: agent.Policy{Yolo: "allow:read,write", YoloTimeout: time.Minute},
			want:   expected{allow: list("read_file a", "write_file a"), ask: list("$ ls", "delete_path a", "write_file ../outside/a", "write_file .git/config")},
		},
		"yolo approves all but what it denies": {
			policy: agent.Policy{Yolo: "deny: delete, web"}, want: expected{allow: list("$ ls", "write_file a"), deny: list("delete_path a", "fetch_url")},
		},
		"yolo lapses": {
			policy: agent.Policy{Yolo: "allow:*", YoloTimeout: time.Minute}, lapsed: true, want: expected{allow: reads, ask: risky},
		},
		"unrestricted lapses too": {
			policy: agent.Policy{Mode: unrestricted, YoloTimeout: time.Minute}, lapsed: true, want: expected{allow: reads, ask: risky},
		},
		"a lapse never allows what yolo denied": {
			policy: agent.Policy{Mode: unrestricted, Yolo: "deny:delete", YoloTimeout: time.Minute}, lapsed: true, want: expected{ask: list("delete_path a")},
		},
		"paths that leave the workspace ask": {
			policy: agent.Policy{Allow: list("read", "write")},
			want: expected{
				allow: list("write_file src/../new/a", "write_file docs/code/a", "read_file .git/HEAD", "write_file .gitignore"),
				ask:   list("read_file src/../../outside/a", "read_file out/a", "write_file dangling", "read_file loop/a", "read_file ../repo2/a", "read_file ~/a", "copy_path out/a b"),
			},
		},
		"writes that can become code ask": {
			policy: agent.Policy{Allow: list("write", "delete", "write:.git/**")},
			want:   expected{ask: list("write_file .git/hooks/a", "write_file src/.GIT/config", "write_file hooks/a", "delete_path .git", "write_file .autohand/a", "write_file settings/a")},
		},
		"an allowed path counts where it leads": {
			policy: agent.Policy{Allow: list("write:docs/**", "write:*.md", "write:out", "read:{src,lib}/*.go")},
			want: expected{
				allow: list("write_file docs/a/b", "write_file README.md", "rename_path docs/a docs/b", "read_file src/a.go"),
				deny:  list("write_file docs/../src/a", "write_file docs/code/a", "write_file docs2/a", "write_file src/a.md", "write_file out/a", "rename_path docs/a src/a", "write_file"),
			},
		},
		"an absolute path is the user's word": {
			policy: agent.Policy{Allow: list("read:"+w.outside(), "write")},
			want:   expected{allow: list("read_file out/a"), ask: list("write_file out/a"), deny: list("read_file a")},
		},
		"a file that may not be read": {
			policy: agent.Policy{Mode: unrestricted, Deny: list("read:secrets", "read_file:*.pem")},
			want: expected{
				allow: list("read_file secrets2", "fff_grep src", "write_file secrets/a", "read_file src/a.pem", "$ cat src/a"),
				deny: list("read_file secrets/a", "read_file docs/keys/a", "read_file src/../secrets/a", "fff_grep", "git_diff", "checksum a.pem",
					"copy_path secrets/a b", "rename_path secrets b", "$ cat docs/keys/a", "$ wc <a.pem", "$ sh -c 'cat a.pem'", "$ dd if=a.pem", "$ cat deep/../../repo/a.pem"),
			},
		},
		"a file that may not be written": {
			policy: agent.Policy{Mode: unrestricted, Deny: list("write:src/**/*.go")},
			want: expected{
				allow: list("read_file src/a.go", "write_file src/a.txt", "delete_path docs", "$ cat src/a.go"),
				deny:  list("write_file src/a/b.go", "write_file docs/code/a.go", "delete_path src", "delete_path .", "git_checkout src/a.go", "format_file src/a.go", "$ echo >>src/a.go"),
			},
		},
		"a denied link covers its target": {
			policy: agent.Policy{Mode: unrestricted, Deny: list("*:docs/keys")}, want: expected{deny: list("read_file secrets/a", "write_file docs/keys/a", "$ cat secrets/a")},
		},
	} {
		t.Run(name, func(t *testing.T) { w.expect(t, test.policy, policy.Situation{YoloLapsed: test.lapsed}, test.want) })
	}
}

func TestAddedFoldersCountAsTheWorkspace(t *testing.T) {
	w := newWorkspace(t)
	added := policy.Situation{AddDirs: list(w.outside())}
	w.expect(t, agent.Policy{Yolo: "allow:write"}, added, expected{allow: list("read_file out/a", "write_file dangling"), ask: list("write_file out/.git/config", "read_file ../a")})

	rules, call := w.compile(t, agent.Policy{AllowPatterns: list("ls")}), w.call("$ ls")
	call.Dir = string(w) + "/out"
	assert.Equal(t, ask, rules.Evaluate(call, policy.Situation{}).Action)
	assert.Equal(t, allow, rules.Evaluate(call, added).Action)
}

func TestVerdictsNameTheirRule(t *testing.T) {
	w := newWorkspace(t)
	rules := w.compile(t, agent.Policy{Deny: list("edit_file"), AllowPatterns: list("git *", "ls"), DenyPatterns: list("sudo"), Yolo: "allow:web"})
	for call, want := range map[string]string{
		"apply_patch a": "deny: edit_file", "$ ls && git log": "allow_patterns: ls, git *", "$ sudo ls": "deny_patterns: sudo",
		"fetch_url": "yolo: allow:web", "git_push": "mode: interactive", "read_file /a": "workspace", "create_team": "built-in",
	} {
		assert.Equal(t, want, rules.Evaluate(w.call(call), policy.Situation{}).Rule)
	}
}

func TestEveryDocumentedToolIsAName(t *testing.T) {
	w := newWorkspace(t)
	w.expect(t, agent.Policy{Allow: list(
		"read_file", "write_file", "edit_file", "apply_patch", "find", "glob", "search_in_files", "bash", "run_command", "git_status", "git_diff",
		"git_log", "git_branch", "git_add", "git_commit", "git_checkout", "git_switch", "git_merge", "git_rebase", "git_stash", "git_reset",
		"git_push", "git_pull", "git_fetch", "git_apply_patch", "git_worktree_list", "git_worktree_add", "web_search", "fetch_url",
		"notebook_read", "notebook_edit", "update_todo_list", "mark_plan_complete",
	)}, policy.Situation{}, expected{allow: list("$ ls", "git_push"), deny: list("delete_path a")})
}

func TestBadPoliciesSayWhatIsWrong(t *testing.T) {
	for want, p := range map[string]agent.Policy{
		`did you mean "read_file"`:   {Allow: list("read_fiel")},
		`did you mean "restricted"`:  {Mode: "restrictd"},
		`did you mean "write"`:       {Yolo: "allow:read,wirte"},
		`did you mean "create_team"`: {EnableTools: list("createteam")},
		"write it like":              {Yolo: "nonsense"},
		"must be positive":           {Yolo: "allow:*", YoloTimeout: -1},
		"go in deny_patterns":        {Deny: list("bash:rm")},
		"only at its end":            {Deny: list("mcp__*__close")},
		`"read:[" needs a path`:      {Deny: list("read:[")},
		`"read:~/.ssh" needs a path`: {Deny: list("read:~/.ssh")},
		`"curl * | sh" is not one`:   {DenyPatterns: list("curl * | sh")},
		`"echo $HOME" is not one`:    {AllowPatterns: list("echo $HOME")},
		`"" is not one`:              {DenyPatterns: list("")},
		"at most":                    {Deny: slices.Repeat(list("web"), policy.MaxRules+1)},
	} {
		_, err := policy.Compile(p, catalog, "/repo")
		require.ErrorIs(t, err, agent.ErrInvalid, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestStricter(t *testing.T) {
	a, b, c := agent.Verdict{Action: allow}, agent.Verdict{Action: ask}, agent.Verdict{Action: deny, Rule: "first"}
	assert.Equal(t, b, policy.Stricter(a, b))
	assert.Equal(t, c, policy.Stricter(c, b))
	assert.Equal(t, c, policy.Stricter(c, agent.Verdict{Action: deny}))
}
