package console_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

var unrestricted = agent.Policy{Mode: agent.ModeUnrestricted}

func TestInABrowser(t *testing.T) {
	browser := startBrowser(t)
	for name, test := range map[string]func(*testing.T, tab){
		"sign in": signIn, "start, approve and crash": startApproveAndCrash, "inbox": inbox, "review": review,
		"reconnect": reconnect, "hostile output": hostileOutput, "fleet and auto-mode": fleetAndAutomode, "cluster": cluster,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newSite(t).open(browser))
		})
	}
}

func signIn(t *testing.T, b tab) {
	link := b.link(api.Admin)
	b.do(chromedp.Navigate(link))
	b.see(".empty", "No sessions yet")
	b.see(".banner", "Simulated")
	assert.Equal(t, "#/", eval[string](b, "location.hash"))
	b.click("button", "Sign out")
	b.see("h1", "Sign in")
	assert.Empty(t, Must(b.keyring.List(b.Ctx, "")), "signing out revokes a link's token")
	eval[string](b, "location.href = %s", link)
	b.see("[role=alert]", "used already")
	b.checkLayout()

	b.fill("[name=token]", "wrong")
	b.click("button", "Sign in")
	b.see("[role=alert]", "token is wrong")
	viewer := Must(b.keyring.Create(b.Ctx, runtime.DefaultTenant, api.NewToken{Role: api.Viewer}))
	b.fill("[name=token]", viewer.Secret)
	b.click("button", "Sign in")
	b.see("h1", "Fleet")
	assert.NotContains(t, b.texts("button"), "New session")
	session, _ := b.begin(agent.Spec{}, "run touch one")
	b.visit("sessions/" + session.ID())
	b.see(".request", "needs the operator role")
	assert.Equal(t, []string{"Timeline", "Changes", "Auto-mode", "Details"}, b.texts("main button"))

	require.NoError(t, b.keyring.Revoke(b.Ctx, "", viewer.ID))
	b.api.Load().Recheck()
	b.see("[role=alert]", "revoked")
}

func startApproveAndCrash(t *testing.T, b tab) {
	b.signIn(api.Operator)
	b.click("button", "New session")
	b.fill("dialog [name=name]", "first")
	b.fill("[name=profile]", "careful")
	b.fill("[name=text]", "Go."+agenttest.Script("run echo hi > one", "crash", "say It **recovered**."))
	b.checkLayout()
	b.click("dialog button", "Start")
	b.see(".command", "echo hi > one")
	info := Must(b.List(b.Ctx, agent.SessionFilter{})).Items[0]
	assert.Equal(t, "careful", info.Spec.Profile)
	b.see(".request", info.Workspace)
	b.see(".request", b.asked(1).Reason)
	b.checkLayout()
	b.click("button", "Allow")
	b.see(".markdown strong", "recovered")
	b.see(".note", "Turn 1 completed")
	assert.Regexp(t, `(?s)Crashed \(signal: killed\).*Reattached`, strings.Join(b.texts(".note"), "\n"))

	b.fill("[aria-label=Prompt]", "Wait."+agenttest.Script("hold"))
	b.press("\r")
	b.click("button", "Abort")
	b.see(".note", "Turn 2 aborted")
	b.click("button", "Hibernate")
	b.see("h1 + .badge", "hibernated")
	b.click("button", "Stop")
	b.see("h1 + .badge", "stopped")
	b.click("button", "Changes")
	b.see(".added", "+hi")

	b.visit("audit")
	b.fill("[name=tool]", "run_command")
	b.see("td", "console (tok_")
	b.miss("td", "policy set")
	b.checkLayout()
	export := b.downloaded("Export")
	assert.Contains(t, export, `"action":"allow"`)
	assert.Equal(t, strings.Count(export, "\n"), strings.Count(export, `"tool":"run_command"`))
	b.visit("usage")
	assert.Regexp(t, `^day,turns,.*\r\n\d{4}-\d\d-\d\d,[12],0,`, b.downloaded("Export CSV"))
	b.checkLayout()
}

func inbox(t *testing.T, b tab) {
	var asked []agent.Approval
	for i := range 4 {
		b.begin(agent.Spec{}, fmt.Sprint("run touch file", i))
		asked = append(asked, b.asked(i+1))
	}
	decision := func(i int) *agent.Decision { return Must(b.Approvals().Get(b.Ctx, asked[i].ID)).Decision }
	b.signIn(api.Operator)
	b.click(".needs a", "touch file0")
	b.see(".command", "file0")
	b.checkLayout()

	Must(b.Approvals().Decide(b.Ctx, asked[0].ID, agent.Decision{Action: agent.Deny, By: "another"}))
	b.miss("li", "file0")
	b.see(".empty", "Denied by another")
	b.press("ajj") // the first key was meant for the request that has gone
	b.see(".command", "file2")
	b.fill(".request select", "session")
	b.click("li button", "file2")
	b.press("a")
	b.see(".command", "file3")
	b.press("e")
	b.fill("input:focus", "add a test")
	b.press("\r")
	b.see(".command", "file1")

	assert.Nil(t, decision(1))
	assert.True(t, decision(2).Same(agent.Decision{Action: agent.Allow, Remember: agent.ScopeSession}), decision(2))
	assert.True(t, decision(3).Same(agent.Decision{Action: agent.Deny, Advice: "add a test"}), decision(3))
	b.press("d")
	b.see(".empty", "Nothing to decide")
	assert.Equal(t, agent.Deny, decision(1).Action)
}

func review(t *testing.T, b tab) {
	dir := b.Folder("kept.txt", "old\n")
	b.begin(agent.Spec{Workspace: dir, ReviewChanges: true, Policy: unrestricted}, `write kept.txt new\n`, `write dropped.txt no\n`)
	b.signIn(api.Operator)
	b.visit("approvals")
	b.see(".removed", "-old")
	b.see(".added", "+new")
	b.checkLayout()
	id := b.asked(1).ID
	b.click("label", "dropped.txt")
	b.click("button", "Accept 1 of 2")
	b.Until("the choice is applied", func() bool { return !Must(b.Approvals().Get(b.Ctx, id)).DeliveredAt.IsZero() })
	assert.Equal(t, "new\n", Read(filepath.Join(dir, "kept.txt")))
	assert.NoFileExists(t, filepath.Join(dir, "dropped.txt"))
}

func reconnect(t *testing.T, b tab) {
	session, _ := b.begin(agent.Spec{}, "say Before.")
	b.signIn(api.Viewer)
	b.visit("sessions/" + session.ID())
	b.see(".note", "Turn 1 completed")
	b.api.Load().Close()
	b.see("[role=alert]", "Disconnected")

	b.Reopen()
	session = Must(b.Get(b.Ctx, session.ID()))
	say := func(text string) { Must(Must(session.Prompt(b.Ctx, "Go."+agenttest.Script("say "+text))).Wait(b.Ctx)) }
	say("During.")
	b.serve()
	b.miss("[role=alert]", "Disconnected")
	say("After.")
	b.see(".note", "Turn 3 completed")
	assert.Equal(t, []string{"Before.", "During.", "After."}, b.texts(".markdown"))
	seqs := eval[[]int](b, "[...document.querySelectorAll('.entry')].map((e) => Number(e.dataset.seq))")
	assert.Equal(t, slices.Compact(slices.Sorted(slices.Values(seqs))), seqs)
}

func hostileOutput(t *testing.T, b tab) {
	const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`
	session, _ := b.begin(agent.Spec{Name: markup}, "run echo '<b>bold</b>\u202egpj.sh\u200b\x1b'",
		"say "+markup+`\n\n[press](javascript:alert(1)) ![picture](`+b.url+`/picture.png) <b>inline</b>`)
	b.signIn(api.Operator)
	b.see("td", markup)
	b.visit("sessions/" + session.ID())
	b.see(".command", "<b>bold</b>U+202Egpj.shU+200BU+001B")
	b.click("button", "Allow")
	b.see(".note", "Turn 1 completed")
	b.click(".tool summary", "")
	b.see(".tool pre", "<b>bold</b>")
	for _, text := range []string{markup, "[press](javascript:alert(1))", "<b>inline</b>"} {
		b.see(".markdown", text)
	}
	assert.Equal(t, []string{"picture"}, b.texts(".markdown a"))
	assert.Empty(t, b.texts("main :is(img, script, b)"))
}

func fleetAndAutomode(t *testing.T, b tab) {
	var first *runtime.Session
	for i := range 51 {
		if session := Must(b.Create(b.Ctx, agent.Spec{Name: fmt.Sprintf("job-%02d", i), Workspace: b.Folder()})); i == 0 {
			first = session
		}
	}
	b.signIn(api.Operator)
	b.see(".states", "51 hibernated")
	b.click("button", "Next")
	b.see("td", "job-00")
	b.checkLayout()
	b.fill("[type=search]", "JOB-07")
	b.see("td", "job-07")
	assert.Len(t, b.texts("tbody tr"), 1)
	b.fill("[type=search]", "")
	b.click(".states button", "stopped")
	b.see(".empty", "No session matches")
	require.NoError(t, first.Stop(b.Ctx))
	b.click("td a", "job-00")

	b.click("button", "Revive")
	b.miss("h1 + .badge", "stopped")
	b.click("button", "Auto-mode")
	b.fill("[name=prompt]", "Work."+agenttest.Script("say One.", "hold"))
	b.click("button", "Start auto-mode")
	for _, verb := range []string{"Pause", "Resume", "Cancel"} {
		b.click("button", verb)
	}
	b.see("h2 + .badge", "cancelled")
	b.see("tbody tr", "1")
	b.checkLayout()
	assert.Equal(t, agent.RunCancelled, Must(first.Automode().Status(b.Ctx)).Status)
}
