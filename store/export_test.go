package store

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/cursor"
)

func longID(kind string, n int) string { return fmt.Sprintf("%s_%026d", kind, n) }

var traveller = longID("ses", 1)

func export(t *Tenant, since *Mark) ([]byte, Mark) {
	var lines bytes.Buffer
	out := must(t.Export(traveller, Export{Since: since, Edit: func(*Record) error { return nil }, Write: func(l []byte) error { return errorOf(lines.Write(l)) }}))
	return lines.Bytes(), out.Mark
}

func admit(f *fixture, layers ...[]byte) error {
	a := must(NewArrival(f.dir, 1<<30))
	defer a.Close()
	for _, layer := range layers {
		if err := a.Read(bytes.NewReader(layer)); err != nil {
			return err
		}
	}
	if err := a.Finish(); err != nil {
		return err
	}
	return f.acme().Admit(a, Change{Session: a.Record.Info.ID, Info: &a.Record.Info, Private: a.Record.Private})
}

// contents is all of the session, without what depends on the store that it is in.
func contents(f *fixture) (lines []string, epochs []uint32) {
	whole, _ := export(f.acme(), nil)
	for _, event := range f.read(f.acme(), traveller, agent.Cursor{}) {
		epochs = append(epochs, cursor.Locate(event.Cursor).Epoch)
		whole = bytes.Replace(whole, []byte(event.Cursor.String()), nil, 1)
	}
	return strings.Split(string(whole), "\n"), epochs
}

// life draws the changes of one session.
type life struct {
	seq   uint64
	turn  agent.TurnID
	ended agent.TurnID
	clock time.Time
}

func (l *life) next(t *rapid.T) Change {
	c := journal(traveller, l.seq+1, rapid.IntRange(1, 3).Draw(t, "events"))
	l.seq, l.clock = l.seq+uint64(len(c.Events)), l.clock.Add(time.Second)
	n := rapid.IntRange(1, 3).Draw(t, "which")
	kind := rapid.SampledFrom(strings.Fields("events prompt end approval grant audit run stage unstage saved")).Draw(t, "kind")
	if kind != "events" || l.seq == uint64(len(c.Events)) {
		c.Info, c.Private = created(traveller, rapid.SampledFrom(agent.States()).Draw(t, "state")).Info, fmt.Appendf(nil, `{"seq":%d}`, l.seq)
	}
	switch kind {
	case "prompt":
		l.turn++
		c.Prompts = []QueuedPrompt{{l.turn, agent.Prompt{Text: "text", Key: fmt.Sprint("key", l.turn)}, "digest"}}
		c.Turns = []agent.TurnInfo{{ID: l.turn, Status: agent.TurnStatusQueued}}
	case "end":
		if l.ended < l.turn {
			l.ended++
			c.Turns = []agent.TurnInfo{{ID: l.ended, Status: agent.TurnStatusCompleted, EndedAt: l.clock}}
		}
	case "approval":
		status := rapid.SampledFrom([]agent.ApprovalStatus{agent.ApprovalPending, agent.ApprovalDecided}).Draw(t, "status")
		c.Approvals = []agent.Approval{{ID: longID("apr", n), Session: traveller, Status: status, CreatedAt: l.clock}}
	case "grant":
		c.Grants = []agent.Grant{{ID: GrantID(agent.ScopeSession, traveller, fmt.Sprint(n)), Scope: agent.ScopeSession, Owner: traveller, CreatedAt: l.clock}}
	case "audit":
		c.Audit = []agent.AuditRecord{{Time: l.clock, Tenant: "acme", Session: traveller, Tool: "first"}, {Time: l.clock, Tenant: "acme", Session: traveller}}
	case "run":
		c.Runs, c.Iterations = []agent.RunInfo{{ID: longID("run", n), Iterations: int(l.seq)}}, []agent.Iteration{{Run: longID("run", n), Number: int(l.seq)}}
	case "stage", "unstage":
		c.Staged, c.Unstage = []agent.StagedChange{{ID: fmt.Sprint(l.seq)}}, kind == "unstage"
	case "saved":
		c.Saved = fmt.Sprint("saved", n)
	}
	return c
}

func TestLayersOfRecordsAddUpToTheSession(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		from, to := openFixture(t, must(os.MkdirTemp(root, ""))), openFixture(t, must(os.MkdirTemp(root, "")))
		defer func() { from.Close(); to.Close() }()
		var layers [][]byte
		var since *Mark
		checkpoint := func() {
			layer, mark := export(from.acme(), since)
			layers, since = append(layers, layer), &mark
		}
		l := life{clock: noon}
		for range rapid.IntRange(1, 25).Draw(t, "steps") {
			from.KeepUnsent()
			from.commit(from.acme(), l.next(t))
			switch rapid.SampledFrom(strings.Fields("go go checkpoint sent reopen revoke")).Draw(t, "then") {
			case "checkpoint":
				checkpoint()
			case "sent":
				checkpoint()
				from.acme().Sent(traveller, since.Change)
			case "reopen":
				from.reopen()
			case "revoke":
				grant := agent.Grant{ID: GrantID(agent.ScopeSession, traveller, "1"), Scope: agent.ScopeSession, Owner: traveller}
				require.NoError(t, from.acme().Revoke(grant, agent.AuditRecord{Time: l.clock}))
			}
		}
		checkpoint()
		require.NoError(t, admit(to, layers...))

		wantLines, wantEpochs := contents(from)
		gotLines, gotEpochs := contents(to)
		require.Equal(t, wantLines, gotLines)
		require.Equal(t, wantEpochs, gotEpochs, "so its cursors stay good")
		require.Empty(t, must(to.acme().Usage(time.Time{})), "its turns were counted where they ended")
		require.Empty(t, must(to.acme().ReadOwn(nil, agent.Cursor{})))
		require.ErrorIs(t, admit(to, layers...), agent.ErrConflict)
		require.NoError(t, to.acme().ForgetSession(traveller))
		require.Empty(t, auditOf(t, to.acme(), agent.AuditFilter{}))
	})
}

func TestJournalThatArrivedWithoutItsRecordIsDropped(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), journal(traveller, 1, 3))
	require.NoError(t, f.acme().update("", func(t *tenantTx) error { return t.in(marksBucket).Put(named(arrivingMark, traveller), present) }))
	f.reopen()
	require.NoError(t, f.acme().DropHalfAdmitted())
	require.Empty(t, f.readAll(f.acme(), agent.Cursor{}))
}

// Whatever is accepted must commit, since all sessions share that commit.
func FuzzArrival(f *testing.F) {
	head := fmt.Sprintf(`{"format":1,"session":{"id":%q,"state":"idle"},"state":{}}`+"\n"+`{"event":{"seq":1,"kind":"k","data":{}}}`+"\n", traveller)
	f.Add(head + fmt.Sprintf(`{"approvals":[{"id":%q,"session":%q}],"saved":"s","prompts":[{"turn":1,"prompt":{"idempotency_key":"k"}}]}`, longID("apr", 1), traveller))
	f.Add(head + `{"runs":[{"id":""}],"grants":[{"id":"","scope":"session"}],"created":"x","event":{"seq":9}}`)
	f.Fuzz(func(t *testing.T, records string) {
		store := newFixture(t)
		if admit(store, []byte(records)) == nil {
			require.NotEmpty(t, store.readAll(store.acme(), agent.Cursor{}))
			require.NoError(t, store.Err())
		}
	})
}
