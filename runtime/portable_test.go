package runtime_test

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/archive"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func exportOf(r *Rig, a *Agent) []byte {
	var out bytes.Buffer
	Must(a.Session().Export(r.Ctx, &out))
	return out.Bytes()
}

// startAfresh reopens the rig on an empty data directory, and removes the old one.
func startAfresh(r *Rig) {
	old := r.Config.Dir
	r.Config.Dir = r.Folder()
	r.Reopen()
	require.NoError(r.T, os.RemoveAll(old))
}

func importInto(r *Rig, exported []byte) *Agent {
	s, err := r.Import(r.Ctx, bytes.NewReader(exported), anySize)
	require.NoError(r.T, err)
	return r.Adopt(s)
}

func TestAnExportedSessionGoesOnAtAnotherPath(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		repo := r.Repository("notes", "first\n")
		a := r.Agent(agent.Spec{Name: "traveller", Workspace: repo, Isolation: agent.Worktree})
		turn := a.Begin("Go on.", "run echo done > done; git add done; git commit -qm Mine; echo loose >> notes", "say the word is marmalade")
		a.Decide(agent.Decision{Action: agent.Allow})
		a.Finish(turn)
		turn = a.Begin("Go on.", "run echo once >> log", "say finished")
		approval, before := a.Pending(), a.Info()
		diff, audit := Must(a.Session().Workspace().Diff(r.Ctx)).Patch, a.Audit(agent.AuditDecision)
		exported := exportOf(r, a)
		_, err := r.Import(r.Ctx, bytes.NewReader(exported), anySize)
		assert.ErrorIs(t, err, agent.ErrConflict)

		startAfresh(r)
		require.NoError(t, os.RemoveAll(repo))
		a = importInto(r, exported)
		assert.Equal(t, before.ID, a.ID)
		assert.Equal(t, before.SavedSession, a.Info().SavedSession)
		assert.Contains(t, a.Info().Workspace, r.Config.Dir)
		assert.Equal(t, "first\nloose\n", a.File("notes"))
		assert.Equal(t, diff, Must(a.Session().Workspace().Diff(r.Ctx)).Patch)
		assert.Equal(t, "Mine", Git(a.Info().Workspace, "log", "-1", "--format=%s", before.Branch))
		assert.Equal(t, audit, a.Audit(agent.AuditDecision))

		assert.Equal(t, approval.ID, a.Decide(agent.Decision{Action: agent.Allow}).ID)
		assert.Equal(t, "finished", a.Finish(turn).Output)
		assert.Equal(t, "once\n", a.File("log"))
		assert.True(t, r.LastRequest().Holds("marmalade"))
		assert.Equal(t, agent.MoveImported, All[agent.SessionMoved](a)[0].Cause)
		assert.Empty(t, Must(r.Verify(r.Ctx)).Problems)
	})
}

func TestASessionThatWorkedInPlaceGetsACopy(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	dir := r.Folder("notes", "first\n")
	exported := exportOf(r, r.Agent(agent.Spec{Workspace: dir, Policy: Unrestricted}))
	startAfresh(r)
	a := importInto(r, exported)
	a.Run("run echo second >> notes")
	assert.Equal(t, "first\nsecond\n", a.File("notes"))
	assert.Equal(t, "first\n", Read(dir, "notes"))
}

func TestAnExportHoldsNoSecretAndNoConfig(t *testing.T) {
	const secret = "deploy-0123456789"
	EachCLI(t, func(t *testing.T, r *Rig) {
		a := r.Agent(agent.Spec{Policy: Unrestricted})
		a.Run("run echo token $DEPLOY_TOKEN | tee written ~/at-home; echo "+agenttest.ProviderKey, "say "+secret)
		require.Contains(t, Read(a.Saved(), "conversation.jsonl"), "token "+secret)
		// As it is while a CLI starts.
		Write(filepath.Join(a.Saved(), "../.."), "config.json", "not for the export")
		exported := exportOf(r, a)
		whole := string(Must(io.ReadAll(Must(gzip.NewReader(bytes.NewReader(exported))))))
		for _, text := range []string{secret, agenttest.ProviderKey, "not for the export", ".autohand/config.json"} {
			assert.False(t, strings.Contains(whole, text), text)
		}
		assert.Equal(t, "token "+secret+"\n", a.File("written"))

		startAfresh(r)
		a = importInto(r, exported)
		masked := "token " + strings.Repeat("*", len(secret))
		assert.Equal(t, masked+"\n", a.File("written"))
		a.Run("say again")
		assert.True(t, r.LastRequest().Holds(masked))
	}, func(c *runtime.Config) { c.CLI.Env["DEPLOY_TOKEN"] = secret })
}

// doctored replaces the first match of a pattern in an export's records.
func doctored(r *Rig, exported []byte, pattern, with string) []byte {
	dir := r.Folder()
	require.NoError(r.T, archive.Extract(r.Ctx, bytes.NewReader(exported), dir, anySize))
	const name = "records/000001.jsonl"
	records := Read(dir, name)
	at := regexp.MustCompile(pattern).FindStringIndex(records)
	require.NotNil(r.T, at, pattern)
	Write(dir, name, records[:at[0]]+strings.ReplaceAll(with, "$0", records[at[0]:at[1]])+records[at[1]:])
	var out bytes.Buffer
	w := archive.NewWriter(r.Ctx, &out)
	require.NoError(r.T, w.Tree(".", dir, nil))
	return Must(&out, w.Close()).Bytes()
}

func awaitingApproval(r *Rig) (*Agent, agent.Approval) {
	a := r.Agent(agent.Spec{Name: "doctored"})
	a.Begin("Go on.", "run touch ran")
	return a, a.Pending()
}

func TestDoctoredArchivesAreRefusedAndLeaveNothing(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a, own := awaitingApproval(r)
	exported := exportOf(r, a)
	startAfresh(r)
	other, foreign := awaitingApproval(r)
	const spec = `"name":"doctored"`
	// Once in the state, and once in the approval's own record.
	stolen := doctored(r, doctored(r, exported, own.ID, foreign.ID), own.ID, foreign.ID)
	for name, test := range map[string]struct {
		archive []byte
		want    agent.Code
	}{
		"trust":                    {doctored(r, exported, spec, `$0,"trust_workspace":true`), agent.ErrDenied},
		"more folders":             {doctored(r, exported, spec, `$0,"add_dirs":["`+r.Folder()+`"]`), agent.ErrDenied},
		"a server":                 {doctored(r, exported, spec, `$0,"mcp_servers":[{"name":"x","command":"false"}]`), agent.ErrDenied},
		"another's approval":       {stolen, agent.ErrConflict},
		"an approval for another":  {doctored(r, exported, `(?m)^\{"approvals":.*$`, `{"approvals":[{"id":"`+own.ID+`","session":"`+other.ID+`"}]}`), agent.ErrInvalid},
		"audit about another":      {doctored(r, exported, `\n`, "\n"+`{"audit":[{"session":"`+other.ID+`"}]}`+"\n"), agent.ErrInvalid},
		"a gap in the numbering":   {doctored(r, exported, `"seq":3,`, `"seq":4,`), agent.ErrInvalid},
		"a path for an ID":         {doctored(r, exported, a.ID, "../"+a.ID), agent.ErrInvalid},
		"a path for a saved ID":    {doctored(r, exported, `"saved_session":"`, "$0../"), agent.ErrInvalid},
		"a format from the future": {doctored(r, exported, `"format":`, "$099"), agent.ErrNewerFormat},
		"half":                     {exported[:len(exported)/2], agent.ErrInvalid},
		"a backup":                 {backUp(r), agent.ErrInvalid},
	} {
		_, err := r.Import(runtime.AsRemote(r.Ctx), bytes.NewReader(test.archive), anySize)
		require.ErrorIs(t, err, test.want, name)
	}
	_, err := r.Import(r.Ctx, bytes.NewReader(exported), 20_000)
	assert.ErrorContains(t, err, "limit of 20000 bytes")

	assert.Len(t, Must(r.List(r.Ctx, agent.SessionFilter{})).Items, 1)
	assert.Len(t, Must(filepath.Glob(r.Config.Dir+"/tenants/*/[as]*/*")), 1)
	assert.Equal(t, []agent.Approval{foreign}, Must(r.Approvals().List(r.Ctx, agent.ApprovalFilter{})).Items)
	assert.Empty(t, Must(r.Audit().List(r.Ctx, agent.AuditFilter{Session: a.ID})).Items)
	assert.Empty(t, Must(r.Verify(r.Ctx)).Problems)
	assert.Equal(t, own.ID, importInto(r, exported).Pending().ID)
}

func TestAnImportedStateNamesOnlyApprovalsThatCameWithIt(t *testing.T) {
	t.Parallel()
	r := Simulated(t)
	a, own := awaitingApproval(r)
	exported := exportOf(r, a)
	startAfresh(r)
	_, foreign := awaitingApproval(r)
	for _, id := range []string{foreign.ID, strings.Repeat("x", 40_000)} {
		_, err := r.Import(r.Ctx, bytes.NewReader(doctored(r, exported, own.ID, id)), anySize)
		require.ErrorIs(t, err, agent.ErrInvalid)
	}
	assert.Equal(t, foreign, Must(r.Approvals().Get(r.Ctx, foreign.ID)))
}

func TestAnImportedStateRunsNoCommandAndForgesNoUsage(t *testing.T) {
	t.Parallel()
	r := Simulated(t, func(c *runtime.Config) { c.KeepFor = time.Minute })
	a := r.Agent(agent.Spec{})
	a.Run()
	require.NoError(t, a.Session().Hibernate(r.Ctx))
	exported := doctored(r, exportOf(r, a), `"queue":\[\]`, `"queue":[{"id":9,"status":"queued","command":true,"tokens":{"total":-1000000}}]`)
	exported = doctored(r, exported, `"generation":`, `"outbox":[{"number":99,"prompt":{"text":"/yolo","command":true}}],$0`)
	startAfresh(r)
	a = importInto(r, exported)
	_, err := a.Outcome(9)
	assert.ErrorIs(t, err, agent.ErrDenied)
	assert.Zero(t, Must(r.Usage(r.Ctx, time.Time{}))[0].Tokens.Total)

	require.NoError(t, a.Session().Wake(r.Ctx))
	require.NoError(t, r.Detach())
	r.Reopen()
	a.Run()
	assert.Len(t, All[agent.AgentTurnEnded](a), 2, "the CLI was given only the two prompts")
}
