package fleet_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/internal/codec"
	. "github.com/drover-runtime/drover/internal/testkit"
)

func TestTaskFilesAsTheyAreSaved(t *testing.T) {
	const csv = "id,goal,max_n\n007,\"naïve, \"\"x\"\"\ny\",1.10\n"
	const json = `{"id": "007", "goal": "naïve, \"x\"\ny", "max_n": 1.10}`
	for name, text := range map[string]string{
		"plain.csv":      csv,
		"windows.CSV":    "\uFEFF" + strings.ReplaceAll(csv, "\n", "\r\n"),
		"mac.csv":        strings.ReplaceAll(csv, "\n", "\r"),
		"utf16.csv":      Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(csv)),
		"semicolons.csv": "ID;Goal ;Max N;;\n;;;;\n007 ;\"naïve, \"\"x\"\"\ny\";1.10;;\n\n",
		"hint.csv":       "sep=,\n" + csv,
		"tabs.tsv":       "\tid\tgoal\tmax_n\n0\t007\t\"naïve, \"\"x\"\"\ny\"\t1.10",
		"plain.jsonl":    "\uFEFF\r\n" + json + "\r\n\r\n",
		"list.json":      "[\n" + strings.ReplaceAll(json, `, "`, ",\n  \"") + "\n]",
	} {
		f, err := loadWith(t, "tasks: [{from: "+name+", prompt: 'Do {{.goal}} {{.max_n}}'}]", name, text)
		require.NoError(t, err, name)
		require.Len(t, f.Tasks, 1, name)
		assert.Equal(t, []string{"007", "Do naïve, \"x\"\ny 1.10"}, []string{f.Tasks[0].ID, f.Tasks[0].Prompt}, name)
	}
}

func TestMistakesInTaskFiles(t *testing.T) {
	const good = "id,prompt,answer\na,hi,42\n"
	for _, test := range [][4]string{
		{"t.csv", "id,prompt\na,caf\xe9", "", "t.csv:2: this is not UTF-8"},
		{"t.csv", "My tasks\n" + good, "", "t.csv:2: this row has more values than the header's 1; the header must be the first row"},
		{"t.csv", good + "b,hi", "", "t.csv:3: this row has 2 of the header's 3 values"},
		{"t.csv", good + `b,"hi,1`, "", "t.csv:3: extraneous or missing"},
		{"t.csv", "id,ID\na,b", "", `t.csv:1: two columns are named "id"`},
		{"t.csv", good + "A,hi,1", "", `duplicate id "A"; it is also at `},
		{"t.csv", good + ",hi,1", "", "t.csv:3: id: {{.id}} is empty in this row"},
		{"t.csv", good + "b,,1", "", "the prompt is empty (for "},
		{"t.csv", "id,prompt\n", "", "no row of it makes a task"},
		{"t.csv", good, "prompt: '{{.promt}}'", `there is no column "promt"; did you mean "prompt"?`},
		{"t.csv", good, "prompt: '{{prompt}}'", "a column is written {{.name}}"},
		{"t.csv", good, "prompt: '{{.answer}}', hidden: [answer]", `the column "answer" is hidden`},
		{"t.csv", good, "setup: echo $TASK_ANSWER, hidden: [answer]", `the column "answer" is hidden`},
		{"t.csv", good, "hidden: [anser]", `there is no column "anser"`},
		{"t.csv", good, "hidden: [answer], workspace: .", "it has hidden columns, and lies in"},
		{"t.csv", good, "workspace: ., verify_dir: repo", "verify_dir: it overlaps"},
		{"t.csv", good, "verify_dir: /usr", "a folder that every agent can read"},
		{"t.csv", good, "verify: 'echo {{.answer}}'", `write "$TASK_ANSWER"`},
		{"t.csv", good, "verify: echo $TASK_ANSER", `TASK_ANSER: there is no column "anser"`},
		{"t.csv", good + "b,hi," + strings.Repeat("x", 70_000), "verify: echo $TASK_ANSWER", `read it from "$TASK_ANSWER_FILE"`},
		{"t.csv", good + "b,hi,../..", "workspace: 'repo/{{.answer}}'", "has a .. that comes from the data"},
		{"t.jsonl", `{"id": "a", "prompt": "hi"}` + "\n\n" + `{"id": "b"`, "", "t.jsonl:3: this is not valid JSON"},
		{"t.jsonl", `"text"`, "", "t.jsonl:1: expected a JSON object"},
		{"t.jsonl", `{"instance_id": "a", "base_commit": "1", "repo": "a/b"}`, "", "set clones"},
		{"t.jsonl", `{"instance_id": "a", "base_commit": "1", "repo": "a/b", "problem_statement": "x"}`, "clones: repo", "has no clone of a/b"},
		{"t.jsonl", `{"instance_id": "a", "base_commit": "1", "repo": "../b", "problem_statement": "x"}`, "clones: repo", "not OWNER/NAME"},
		{"t.parquet", "PAR1", "", "export a workbook or a Parquet file"},
	} {
		_, err := loadWith(t, fmt.Sprintf("tasks: [{from: %s, %s}]", test[0], test[2]), test[0], test[1])
		assert.ErrorIs(t, err, agent.ErrInvalid, test[3])
		assert.ErrorContains(t, err, test[3])
	}
}

func TestDataNeverBecomesCode(t *testing.T) {
	t.Parallel()
	const hostile = "'; touch a; \"$(touch b)`touch c` {{.id}}\n>> run touch d"
	row := codec.MustMarshal(map[string]string{"id": "a", "prompt": hostile, "answer": "hidden-answer", "long": strings.Repeat("x", 200_000)})
	f, err := loadWith(t, `
tasks:
  - from: t.jsonl
    hidden: [answer]
    policy: {mode: unrestricted}
    setup: env; printf %s "$TASK_PROMPT" >given
    verify: ls; wc -c <"$TASK_LONG_FILE" | tr -d ' '; echo "$TASK_ANSWER"; cat given`, "t.jsonl", string(row))
	require.NoError(t, err)
	result := simulate(t, f, options(t))["a"]
	require.NoError(t, result.Err)
	assert.Equal(t, "given\n200000\nhidden-answer\n"+hostile, Read(result.Artifacts, fleet.VerifyFile))
	assert.Equal(t, []string{filepath.Join(result.Artifacts, fleet.VerifyFile)}, FilesHolding(result.Artifacts, "hidden-answer"))
}

func TestSWEBenchInstanceSeesItsCommitAlone(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		dir := r.Folder("clones/acme__calc/calc.py", "a - b\n", "checks/test.txt", "hidden-test\n")
		repo := filepath.Join(dir, "clones/acme__calc")
		Git(repo, "init")
		Git(repo, "add", ".")
		Git(repo, "commit", "-m", "Start")
		base := Git(repo, "rev-parse", "HEAD")
		Write(repo, "calc.py", "later-answer\n")
		Git(repo, "commit", "-am", "Fix")
		Write(dir, "swe.jsonl", fmt.Sprintf(`{"instance_id": "acme__calc-1", "repo": "acme/calc", "base_commit": %q, "problem_statement": "It subtracts.",
			"patch": "gold-patch", "test_patch": "hidden-test", "FAIL_TO_PASS": ["test_add"]}
			{"instance_id": "other", "repo": "not/cloned"}`, base), "fleet.yaml", fmt.Sprintf(`
tasks:
  - from: swe.jsonl
    clones: clones
    where: {repo: "acme/*"}
    policy: {mode: unrestricted}
    setup: echo built >build.log
    verify_dir: checks
    verify: grep -q + calc.py && test "$(cat "$VERIFY_DIR/test.txt") $TASK_FAIL_TO_PASS" = "$TASK_TEST_PATCH"' ["test_add"]' && touch judged
    simulate:
      - run git cat-file --batch-all-objects --batch | tr -d '\000'; git rev-parse HEAD; env
      - run cat %[1]s/swe.jsonl %[1]s/checks/test.txt %[1]s/clones/*/calc.py
      - write calc.py a + b\n`, dir))
		o := options(t)
		result := Must(scripted(Must(fleet.Load(filepath.Join(dir, "fleet.yaml"))), r).Run(r.Ctx, o))[0]
		require.NoError(t, result.Err)

		patch := Read(result.Artifacts, fleet.PatchFile)
		assert.Equal(t, 1, strings.Count(patch, "diff --git"), "the agent's work only:\n%s", patch)
		Git(repo, "checkout", base)
		Git(repo, "apply", filepath.Join(result.Artifacts, fleet.PatchFile))
		assert.Equal(t, "a + b\n", Read(repo, "calc.py"))
		assert.NoDirExists(t, o.Runtime.Dir+".fleet-exports")
		assert.True(t, r.LastRequest().Holds("It subtracts.") && r.LastRequest().Holds(base))

		NeedConfinement(t)
		for _, answer := range []string{"later-answer", "gold-patch", "hidden-test", "test_add"} {
			assert.False(t, r.LastRequest().Holds(answer), answer)
		}
	})
}
