package store

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/redact"
)

// everything is a change with one record of each kind, whose texts hold text.
func everything(session, text string) Change {
	args := codec.MustMarshal(map[string]string{"command": text})
	c := journal(session, 1, 5)
	c.Events[2].Data = args
	c.Info = &agent.SessionInfo{
		ID: session, Tenant: "acme", State: agent.StateWaiting, Workspace: "/repo", SavedSession: "saved", PID: 7, Restarts: 1,
		Turn: 2, Pending: 1, Tokens: agent.Tokens{Input: 1, Output: 2, Total: 3}, YoloUntil: noon, CreatedAt: noon, UpdatedAt: noon,
		Spec: agent.Spec{Name: "two\nlines", Policy: agent.Policy{Deny: []string{"web"}, Yolo: "allow:read", YoloTimeout: 90 * time.Second}},
	}
	c.Private = []byte("{\n}")
	c.Turns = []agent.TurnInfo{
		{ID: 1, Status: agent.TurnStatusFailed, Output: text, Fault: agent.Errorf(agent.ErrProvider, "%s", text), FirstSeq: 1, LastSeq: 3, QueuedAt: noon},
		{ID: 2, Status: agent.TurnStatusRunning, FirstSeq: 4, QueuedAt: noon, StartedAt: noon},
	}
	c.Prompts = []QueuedPrompt{
		{Turn: 1, Prompt: agent.Prompt{Text: "done"}},
		{Turn: 2, Digest: "digest", Prompt: agent.Prompt{Text: text, Key: "key", Images: []agent.Image{{Data: []byte{0, 255}, MIMEType: "image/png"}}}},
	}
	c.Approvals = []agent.Approval{{
		ID: "apr_" + session, Session: session, Turn: 2, Kind: agent.ApprovalTool, Status: agent.ApprovalPending, CreatedAt: noon,
		Call: agent.ToolCall{Tool: "shell", Class: agent.ClassShell, Args: args, Command: text},
	}}
	c.Grants = []agent.Grant{{
		ID: GrantID(agent.ScopeSession, session, "subject"), Action: agent.Allow, Scope: agent.ScopeSession, Owner: session, Subject: text, CreatedAt: noon,
	}}
	c.Audit = []agent.AuditRecord{{Time: noon, Kind: agent.AuditDecision, Tenant: "acme", Session: session, Tool: "shell", Args: args, Action: agent.Deny}}
	c.Staged = []agent.StagedChange{{ID: "c1", FilePath: "a.go", ChangeType: "modify", ProposedContent: text}}
	c.Runs = []agent.RunInfo{{ID: "run_1"}}
	c.Iterations = []agent.Iteration{{Run: "run_1", Number: 1, Actions: []string{"shell"}}}
	c.Saved = "saved_" + session
	return c
}

// holds checks that the tenant has all of a change made by everything.
func (f *fixture) holds(tenant *Tenant, c Change) {
	t, id := f.t, c.Session
	assert.Equal(t, Record{Info: *c.Info, Private: c.Private, Seq: 5, Offset: c.Offset}, must(tenant.Load(id)))
	assert.Equal(t, *c.Info, must(tenant.Session(id)))
	assert.Contains(t, sessionsOf(t, tenant, agent.StateWaiting), *c.Info)
	assert.Contains(t, must(tenant.Awake()), id)
	assert.Equal(t, c.Events, bare(f.read(tenant, id, agent.Cursor{})))
	assert.Equal(t, c.Turns, must(tenant.Turns(id, agent.Paging{})).Items)
	assert.Equal(t, c.Turns[1], must(tenant.Turn(id, 2)))
	assert.ErrorIs(t, errorOf(tenant.Prompt(id, 1)), agent.ErrNotFound, "a finished turn's prompt")
	assert.Equal(t, c.Prompts[1].Prompt, must(tenant.Prompt(id, 2)))
	assert.Equal(t, KeyUse{Turn: 2, Digest: "digest"}, must(tenant.Key(id, "key")))
	assert.Equal(t, c.Approvals[0], must(tenant.Approval(c.Approvals[0].ID)))
	assert.Equal(t, c.Approvals, approvalsOf(t, tenant, agent.ApprovalFilter{Session: id}))
	assert.Contains(t, approvalsOf(t, tenant, agent.ApprovalFilter{}), c.Approvals[0])
	assert.Equal(t, c.Grants, must(tenant.FindGrants("absent", c.Grants[0].ID)))
	assert.Equal(t, c.Audit, auditOf(t, tenant, agent.AuditFilter{Session: id}))
	assert.Contains(t, auditOf(t, tenant, agent.AuditFilter{Tool: "shell"}), c.Audit[0])
	assert.Equal(t, c.Staged, must(tenant.Staged(id)))
	assert.Equal(t, c.Runs, must(tenant.Runs(id, agent.Paging{})).Items)
	assert.Equal(t, c.Iterations, must(tenant.Iterations(id, "run_1", agent.Paging{})).Items)
	assert.Equal(t, id, must(tenant.Holder(c.Saved)))
	assert.NotEmpty(t, must(tenant.Usage(time.Time{})))
}

// lacks checks that the tenant has nothing of such a change but its audit.
func (f *fixture) lacks(tenant *Tenant, c Change) {
	id := c.Session
	for _, err := range []error{
		errorOf(tenant.Load(id)), errorOf(tenant.Session(id)), errorOf(tenant.Seek(id, agent.Cursor{})), errorOf(tenant.Turn(id, 2)),
		errorOf(tenant.Prompt(id, 2)), errorOf(tenant.Key(id, "key")), errorOf(tenant.Approval(c.Approvals[0].ID)), errorOf(tenant.Grant(c.Grants[0].ID)),
		errorOf(tenant.Run(id, "run_1")), errorOf(tenant.Holder(c.Saved)),
	} {
		assert.ErrorIs(f.t, err, agent.ErrNotFound)
	}
	assert.Empty(f.t, must(tenant.Staged(id)))
	assert.NotContains(f.t, must(tenant.Awake()), id)
	assert.NotContains(f.t, approvalsOf(f.t, tenant, agent.ApprovalFilter{}), c.Approvals[0])
	for _, event := range f.readAll(tenant, agent.Cursor{}) {
		assert.NotEqual(f.t, id, event.Session)
	}
}

func TestRecordsRoundTrip(t *testing.T) {
	f, c := newFixture(t), everything("s1", "héllo \"you\"\n")
	f.commit(f.acme(), c)
	f.holds(f.acme(), c)
	f.reopen()
	f.holds(f.acme(), c)
}

func TestTenantsAreApart(t *testing.T) {
	f, ours, theirs := newFixture(t), everything("s1", "ours"), everything("s2", "theirs")
	f.commit(f.acme(), ours)
	f.commit(f.Tenant("acme2"), theirs)
	for _, other := range []*Tenant{f.Tenant("acme2"), f.Tenant("new")} {
		f.lacks(other, ours)
		assert.NotContains(t, auditOf(t, other, agent.AuditFilter{}), ours.Audit[0])
		require.NoError(t, other.DeleteSession("s1"))
	}
	f.holds(f.acme(), ours)
}

func TestDeleteKeepsAuditWiderGrantsAndOtherSessions(t *testing.T) {
	f, gone, kept := newFixture(t), everything("s1", "gone"), everything("s10", "kept")
	wide := agent.Grant{ID: GrantID(agent.ScopeTenant, "", "subject"), CreatedAt: noon}
	f.commit(f.acme(), gone, kept, Change{Session: "s1", Grants: []agent.Grant{wide}})
	require.NoError(t, f.acme().DeleteSession("s1"))
	f.lacks(f.acme(), gone)
	f.holds(f.acme(), kept)
	assert.ErrorIs(t, errorOf(f.acme().Read(nil, "s1", 2)), agent.ErrNotFound)
	assert.Equal(t, gone.Audit, auditOf(t, f.acme(), agent.AuditFilter{Session: "s1"}))
	assert.ElementsMatch(t, append(kept.Grants, wide), pages(t, 1, f.acme().Grants))
}

func TestSecretsAreMaskedInAllButWhatTheSessionNeeds(t *testing.T) {
	const secret = `sk-"0123456789`
	f, c := newFixture(t), everything("s1", "use "+secret)
	c.Secrets = new(redact.Redactor).With(secret)
	f.commit(f.acme(), c)
	want := everything("s1", "use "+redact.Mask)
	want.Prompts, want.Staged = c.Prompts, c.Staged
	f.holds(f.acme(), want)
}

func TestRevokeIsOnRecord(t *testing.T) {
	f, c := newFixture(t), everything("s1", "x")
	f.commit(f.acme(), c)
	record := agent.AuditRecord{Time: noon.Add(time.Second), Kind: agent.AuditPolicy, By: "ann"}
	require.NoError(t, f.acme().Revoke(c.Grants[0], record))
	assert.ErrorIs(t, errorOf(f.acme().Grant(c.Grants[0].ID)), agent.ErrNotFound)
	assert.Equal(t, append(c.Audit, record), auditOf(t, f.acme(), agent.AuditFilter{}))
}

func TestUnstageComesBeforeNewEdits(t *testing.T) {
	f, later := newFixture(t), []agent.StagedChange{{ID: "b"}, {ID: "a"}}
	f.commit(f.acme(), everything("s1", "x"), Change{Session: "s1", Unstage: true, Staged: later})
	assert.Equal(t, later, must(f.acme().Staged("s1")))
}

func TestAuditFilters(t *testing.T) {
	f, long := newFixture(t), strings.Repeat("t", 40_000)
	var records []agent.AuditRecord
	for i := range 12 {
		records = append(records, agent.AuditRecord{
			Time: noon.Add(time.Duration(i/2) * time.Second), Session: []string{"s1", "s10"}[i%2], Tool: []string{"a", "b", long}[i%3], ToolID: fmt.Sprint(i),
		})
	}
	f.commit(f.acme(), Change{Audit: records[6:]}, Change{Audit: records[:6]})
	for want, filter := range map[string]agent.AuditFilter{
		"0 1 2 3 4 5 6 7 8 9 10 11 ": {Since: time.Unix(-1e12, 0), Until: time.Unix(1e12, 0)},
		"0 2 4 6 8 10 ":              {Session: "s1"},
		"2 5 8 11 ":                  {Tool: long},
		"3 9 ":                       {Session: "s10", Tool: "a"},
		"2 3 4 5 ":                   {Since: noon.Add(time.Second), Until: noon.Add(3 * time.Second)},
		"7 10 ":                      {Tool: "b", Since: noon.Add(3 * time.Second)},
		"":                           {Session: "s"},
	} {
		var got strings.Builder
		for _, record := range auditOf(t, f.acme(), filter) {
			got.WriteString(record.ToolID + " ")
		}
		assert.Equal(t, want, got.String())
	}
}

func TestPageTokensOutliveTheirItem(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), created("a", agent.StateIdle), created("b", agent.StateIdle))
	next := must(f.acme().Sessions(agent.SessionFilter{Paging: agent.Paging{Limit: 1}})).Next
	require.NoError(t, f.acme().DeleteSession("a"))
	page := must(f.acme().Sessions(agent.SessionFilter{Paging: agent.Paging{After: next, Limit: 1}}))
	assert.Equal(t, agent.Page[agent.SessionInfo]{Items: []agent.SessionInfo{*created("b", agent.StateIdle).Info}}, page)
	assert.ErrorIs(t, errorOf(f.acme().Grants(agent.Paging{After: "not a token"})), agent.ErrInvalid)
}

func BenchmarkPageOf100000Approvals(b *testing.B) {
	f := openFixture(b, b.TempDir())
	defer f.Close()
	approval := everything("s1", "go test ./...").Approvals[0]
	for i := range 100 {
		c := Change{Session: "s1"}
		for j := range 1000 {
			approval.ID = fmt.Sprintf("apr_%03d%03d", i, j)
			c.Approvals = append(c.Approvals, approval)
		}
		f.commit(f.acme(), c)
	}
	filter := agent.ApprovalFilter{Paging: agent.Paging{After: pageToken.EncodeToString([]byte("apr_050000"))}}
	for b.Loop() {
		require.Len(b, must(f.acme().Approvals(filter)).Items, 100)
	}
}
