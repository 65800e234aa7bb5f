package fleet_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/codec"
)

// oneTask takes three lines, so a key that is added to it is on line 4.
const oneTask = "tasks:\n  - id: a\n    prompt: hi\n"

const everyKey = `
cli: bin/autohand
cli_args: [--offline]
cli_config: ./autohand.json
env: {VERSION: 1.10, Debug: true}
pass_env: [HTTPS_PROXY]
parallel: 8
tasks:
  - id: 007
    prompt: |
      Look at this.

      Then fix it.
    files: [repo/main.go]
    images: [shot.png]
    thinking: extended
    workspace: ./repo
    add_dirs: [.]
    trust_workspace: true
    review_changes: True
    model: some/model
    system_prompt: one
    append_system_prompt: two
    recovery: {max_restarts: 0, backoff: 1s}
    timeout: 1h30m
    verify: true
    verify_timeout: 5s
    simulate: [crash, say hi]
    policy:
      mode: restricted
      allow: [read_file]
      yolo: "allow:read"
      yolo_timeout: 60s
      allow_setup: true
`

func TestLoadEveryKey(t *testing.T) {
	path := write(t, everyKey)
	dir := filepath.Dir(path)
	f, err := fleet.Load(path)
	require.NoError(t, err)
	want := fleet.Fleet{
		CLI: agent.CLI{
			Path: dir + "/bin/autohand", Args: []string{"--offline"}, Config: dir + "/autohand.json",
			Env: map[string]string{"VERSION": "1.10", "Debug": "true"}, PassEnv: []string{"HTTPS_PROXY"},
		},
		Parallel: 8,
		Tasks: []fleet.Task{{
			ID: "007", Prompt: "Look at this.\n\nThen fix it.\n", Files: []string{dir + "/repo/main.go"}, Images: []string{dir + "/shot.png"},
			Thinking: "extended", Timeout: 90 * time.Minute, Verify: "true", VerifyTimeout: 5 * time.Second, Simulate: []string{"crash", "say hi"},
			Spec: agent.Spec{
				Workspace: dir + "/repo", AddDirs: []string{dir}, TrustWorkspace: true, ReviewChanges: true,
				Model: "some/model", SystemPrompt: "one", AppendSystemPrompt: "two",
				Recovery: agent.Recovery{MaxRestarts: -1, Backoff: time.Second},
				Policy:   agent.Policy{Mode: "restricted", Allow: []string{"read_file"}, Yolo: "allow:read", YoloTimeout: time.Minute, AllowSetup: true},
			},
		}},
	}
	assert.EqualExportedValues(t, want, *f)

	again, err := fleet.Load(write(t, string(codec.MustMarshal(f))))
	require.NoError(t, err, "a fleet's JSON is a fleet file")
	assert.EqualExportedValues(t, f, again)
}

func TestTasksAreLaidOverDefaults(t *testing.T) {
	f := load(t, `
defaults:
  prompt: hi
  timeout: 5m
  verify: make
  review_changes: true
  recovery: {max_restarts: 2}
  policy: {mode: restricted, allow: [read], deny: [web], deny_patterns: [sudo], yolo: "deny:delete", yolo_timeout: 1m}
tasks:
  - &first
    id: own
    verify:
    review_changes: false
    recovery: {backoff: 2s}
    policy: {allow: [write], deny: [git], deny_patterns: [], yolo: ""}
  - id: plain
  - <<: *first
    id: merged
`)
	own, plain, merged := f.Tasks[0], f.Tasks[1], f.Tasks[2]
	assert.EqualExportedValues(t, fleet.Task{ID: "own", Prompt: "hi", Timeout: 5 * time.Minute, Spec: agent.Spec{
		Recovery: agent.Recovery{MaxRestarts: 2, Backoff: 2 * time.Second},
		Policy: agent.Policy{
			Mode: "restricted", Allow: []string{"write"}, Deny: []string{"web", "git", "delete"}, DenyPatterns: []string{"sudo"}, YoloTimeout: time.Minute,
		},
	}}, own)
	assert.Equal(t, agent.Policy{
		Mode: "restricted", Allow: []string{"read"}, Deny: []string{"web"}, DenyPatterns: []string{"sudo"}, Yolo: "deny:delete", YoloTimeout: time.Minute,
	}, plain.Spec.Policy)
	assert.Equal(t, "make", plain.Verify)
	assert.Equal(t, own.Spec, merged.Spec)
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	const text = "# note\ntasks:\n  - id: a\n    prompt: |\n      naïve\n      text\n    timeout: 5m\n"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for name, variant := range map[string]string{
		"CRLF":        strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(text, "\n", "\r"),
		"BOM":         "\uFEFF" + text,
		"UTF-16":      utf16,
		"letter case": strings.NewReplacer("tasks", "Tasks", "timeout", "TIMEOUT").Replace(text),
		"blank lines": "\n\n" + strings.ReplaceAll(text, "a\n", "a\n\n  \n") + "\n\n",
		"markers":     "---\n" + text + "...\n",
	} {
		t.Run(name, func(t *testing.T) {
			assert.EqualExportedValues(t, []fleet.Task{{ID: "a", Prompt: "naïve\ntext\n", Timeout: 5 * time.Minute}}, load(t, variant).Tasks)
		})
	}
}

func TestMistakesAreLocated(t *testing.T) {
	for _, test := range [][2]string{
		{oneTask + "    verfy: x", `:4: unknown key "verfy"; did you mean "verify"?`},
		{strings.ReplaceAll("# a\n# b\n"+oneTask+"    verfy: x", "\n", "\r\n"), `:6: unknown key "verfy"`},
		{oneTask + "    policy:\n      deny_pattern: [x]", `:5: policy: unknown key "deny_pattern"; did you mean "deny_patterns"?`},
		{oneTask + "    deny: [web]", `:4: unknown key "deny"; it belongs under policy`},
		{oneTask + "timeout: 5m", `:4: unknown key "timeout"; it belongs in a task`},
		{oneTask + "    profile: x", `:4: unknown key "profile"`},
		{oneTask + "    prompt: again", `:4: duplicate key "prompt"; it is also on line 3`},
		{oneTask + "    Prompt: again", `:4: duplicate key "Prompt"; it is also on line 3`},
		{oneTask + "  - {id: A, prompt: hi}", `:4: id: duplicate id "A"; it is also on line 2`},
		{oneTask + "  - prompt: hi", `:4: id: every task needs one`},
		{oneTask + "  - {id: ../b, prompt: hi}", `:4: id: "../b" must start with a letter`},
		{oneTask + "  - id: b", `:4: prompt: the prompt is empty`},
		{oneTask + "  - just text", `:4: tasks: expected a mapping, found a single value`},
		{oneTask + "defaults: {id: x}", `:4: id: tasks cannot share an id`},
		{oneTask + "    timeout: 30", `:4: timeout: expected a positive time with a unit`},
		{oneTask + "    timeout: 0s", `:4: timeout: expected a positive time`},
		{oneTask + "    policy: {yolo_timeout: -1s}", `:4: policy.yolo_timeout: expected a positive time`},
		{oneTask + "    policy: {deny: web}", `:4: policy.deny: expected a list, found a single value`},
		{oneTask + "    policy: {mode: restrict}", `:4: policy.mode: mode is "restrict"`},
		{oneTask + "    policy: {yolo: yes}", `:4: policy.yolo: yolo is "yes"`},
		{oneTask + "    policy: {deny: [git]}\ndefaults:\n  policy:\n    deny:\n      - web\n      - read_fil", `:9: policy.deny: there is no tool or group "read_fil"; did you mean "read_file"?`},
		{oneTask + "    review_changes: yes", `:4: review_changes: expected true or false, found "yes"`},
		{oneTask + "    recovery: {max_continues: 0}", `:4: recovery.max_continues: to never continue`},
		{oneTask + "    thinking: hard", `:4: thinking: thinking is "hard"`},
		{oneTask + "    workspace: gone", `gone: no such file or directory; relative paths start at the fleet file's folder`},
		{oneTask + "    workspace: shot.png", `shot.png is not a folder`},
		{oneTask + "    files: [gone]", `:4: files: stat`},
		{oneTask + "    images: [repo/main.go]", `use PNG, JPEG, GIF or WebP`},
		{oneTask + "    simulate:\n      - crash\n      - explode", `:6: simulate: "explode" is not a step`},
		{oneTask + `    simulate: ["say a\nb"]`, `:4: simulate: a step is one line`},
		{oneTask + "    verify: ! grep x y", `:4: YAML tags are not supported`},
		{oneTask + "    verify: [a, b]", `:4: verify: expected a single value, found a list`},
		{oneTask + "    verify: *gone", `:4: there is no anchor "gone"`},
		{oneTask + "    verify: echo a: b", `:4: this is not valid YAML`},
		{oneTask + "\tverify: x", `:4: this is not valid YAML`},
		{oneTask + "\u00a0\u00a0verify: x", `:4: this line has a no-break or wide space`},
		{oneTask + "    verify:\u00a0x", `:4: this line has a no-break or wide space`},
		{"```yaml\n" + oneTask, `:1: this line is a Markdown fence`},
		{oneTask + "    verify: caf\xe9", `:4: this is not UTF-8 text`},
		{oneTask + "parallel: 0", `:4: parallel: expected a positive whole number`},
		{oneTask + "parallel: 9999", `:4: parallel: must be between 1 and 1024`},
		{oneTask + "cli_args:\n  - --offline\n  - --yes", `:6: cli_args: cli_args cannot hold --yes`},
		{oneTask + "env:\n  A: b\n  HOME: /", `:6: env: the CLI cannot be given HOME`},
		{oneTask + "---\n" + oneTask, `:5: a second YAML document`},
		{"parallel: 2", `tasks: a fleet needs between 1 and`},
		{"- a", `:1: expected a mapping, found a list`},
		{"# nothing\n", `fleet.yaml: the file is empty`},
	} {
		_, err := fleet.Load(write(t, test[0]))
		assert.ErrorIs(t, err, agent.ErrInvalid, test[0])
		assert.ErrorContains(t, err, test[1], test[0])
	}
}

func TestEachMistakeIsReportedOnce(t *testing.T) {
	_, err := fleet.Load(write(t, "defaults: {prompt: hi, workspace: gone}\ntasks: [{id: a}, {id: b, thinking: x}]"))
	require.ErrorIs(t, err, agent.ErrBadWorkspace)
	assert.Len(t, strings.Split(err.Error(), "\n"), 2)
	var problem *fleet.Problem
	require.ErrorAs(t, err, &problem)
	assert.Equal(t, "workspace", problem.Key)
	assert.Equal(t, 1, problem.Line)
}

func repeat(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i+1, i)
	}
	return text.String()
}

func TestOversizedFilesAreRefusedQuickly(t *testing.T) {
	for _, test := range [][2]string{
		{strings.Repeat("#", 2<<20), "larger than the limit"},
		{"a0: &a0 [x]\n" + repeat(40, "a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d, *a%[2]d]\n"), "expands to more than"},
		{"tasks: " + strings.Repeat("[", 100_000), "nested more than"},
		{strings.Repeat("- ", 100_000), "nested more than"},
		{repeat(30_000, "k%d: %d\n"), "more than 1000 keys"},
		{"defaults: {files: [" + repeat(1000, "%d%d,") + "]}\ntasks:\n" + repeat(1000, "- id: t%d-%d\n"), "expand to more than"},
		{strings.Repeat("- a:\n", 50_000), "values are left empty"},
		{"[" + strings.Repeat("{a},", 50_000) + "]", "values are left empty"},
		{"[" + strings.Repeat("a,", 160_000) + "]", "split it"},
		{"tasks: &a [*a]", "there is no anchor"},
	} {
		path, began := write(t, test[0]), time.Now()
		_, err := fleet.Load(path)
		assert.ErrorContains(t, err, test[1])
		assert.Less(t, time.Since(began), 10*time.Second, test[1])
	}
}

func TestLoadPolicy(t *testing.T) {
	for _, text := range []string{"deny: [web]", "policy:\n  deny: [web]", `{"deny": ["web"]}`} {
		rules, err := fleet.LoadPolicy(write(t, text))
		require.NoError(t, err)
		assert.Equal(t, agent.Policy{Deny: []string{"web"}}, rules)
	}
	_, err := fleet.LoadPolicy(write(t, "mode: restricted\ndeny: [wbe]"))
	assert.ErrorContains(t, err, `:2: policy.deny: there is no tool or group "wbe"`)
}

func TestYAMLInTheManualLoads(t *testing.T) {
	for _, page := range []string{"../docs/fleet.md", "../docs/commands.md"} {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(text), -1)
		require.NotEmpty(t, blocks, page)
		for _, block := range blocks {
			if strings.Contains(block[1], "tasks:") {
				_, err = fleet.Load(write(t, block[1]))
			} else {
				_, err = fleet.LoadPolicy(write(t, block[1]))
			}
			assert.NoError(t, err, page)
		}
	}
}

func FuzzLoad(f *testing.F) {
	for _, seed := range []string{oneTask, everyKey, "defaults: &d {prompt: x}\ntasks: [{<<: [*d], id: a}]", "? a\n: !!str |-\n  b"} {
		f.Add(seed)
	}
	path := write(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		loaded, err := fleet.Load(path)
		if err != nil {
			require.ErrorIs(t, err, agent.ErrInvalid)
			require.ErrorContains(t, err, path)
			return
		}
		require.NotEmpty(t, loaded.Tasks)
		for _, task := range loaded.Tasks {
			require.NoError(t, task.Spec.Validate())
			require.True(t, filepath.IsLocal(task.ID))
		}
	})
}
