package main

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	goruntime "runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/testkit"
)

// serving is a running server on the data directory "data".
type serving struct {
	*process
	url string
}

func (u user) serve(env []string, args ...string) serving {
	u.Helper()
	p := u.command(append([]string{"serve", "--simulate", "--data", "data", "--listen", "127.0.0.1:0"}, args...)...)
	p.Env = append(p.Env, env...)
	require.NoError(u, p.Start())
	u.Cleanup(func() {
		_ = p.Wait() // the test's context has ended, which kills it
		for _, pid := range u.agents() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	p.stdout.await(u.T, "curl ", 1)
	return serving{p, regexp.MustCompile(`Listening on (\S+)`).FindStringSubmatch(p.stdout.String())[1]}
}

// local runs a command on the data directory "data", and returns its output.
func (u user) local(args ...string) string {
	u.Helper()
	return strings.TrimSpace(u.start(append(args, "--data", "data")...).exits(0).stdout.String())
}

func (u user) session(id string) (info agent.SessionInfo) {
	require.NoError(u, codec.Unmarshal([]byte(u.local("ps", "--json", "--search", id)), &info))
	return info
}

func TestClientCommandsOnALocalServer(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	s := u.serve(nil, "--root", "repo")
	assert.Contains(t, s.stdout.String(), "simulator")
	id := u.local("start", "--name", "odd\x1b[2J\nname", "--workspace", ".")
	asking := u.start("prompt", "--data", "data", id, "Go."+agenttest.Script("run touch one # \x1b[8m", "run touch two", "say Done\x1b]0;title\a."))
	decide := func(nth int, verb ...string) {
		asking.stderr.await(t, "Waiting for", nth)
		var approval struct{ ID string }
		require.NoError(t, json.Unmarshal([]byte(u.local("approvals", "--json")), &approval))
		assert.Contains(t, u.local("approvals", approval.ID), "directory  "+u.path("repo"))
		assert.Contains(t, u.local(append(verb, approval.ID)...), "by owner: touch")
	}
	decide(1, "approve")
	decide(2, "deny", "--advice", "Leave it")
	assert.Equal(t, `Done\x1b]0;title\a.`+"\n", asking.exits(0).stdout.String())
	assert.Equal(t, []string{u.path("repo/one")}, u.glob("repo/[ot]*"))

	for command, want := range map[string]string{
		"ps": `odd\x1b[2J\nname`, "approvals --all": `touch one # \x1b[8m`, "audit --since 1h": "deny", "events " + id: "turn.finished", "events --json --kind turn": `"cursor"`,
	} {
		out := u.local(strings.Fields(command)...)
		assert.Contains(t, out, want, command)
		assert.NotContains(t, out+asking.stderr.String(), "\x1b", command)
	}
	assert.Empty(t, u.local("ps", "--tenant", "default", "--state", "parked"))
	assert.Contains(t, u.start("prompt", "--data", "data", id, "Go."+agenttest.Script("fail 401")).exits(1).stderr.String(), "turn 2 failed")
	assert.Equal(t, id+" is stopped", u.local("stop", id))
	assert.Equal(t, "Back.", u.local("prompt", "--revive", id, "Go."+agenttest.Script("say Back.")))

	// The socket alone gives nothing, since an agent could connect to it.
	socket := &http.Transport{DisableKeepAlives: true, DialContext: ownerTransport{dir: u.path("data")}.dial}
	response, err := (&http.Client{Transport: socket}).Post("http://local/owner/shutdown", "", nil)
	require.NoError(t, err)
	response.Body.Close()
	assert.Equal(t, http.StatusUnauthorized, response.StatusCode)

	u.local("shutdown")
	s.exits(0)
	assert.Empty(t, u.agents())
	assert.Contains(t, u.start("ps", "--data", "data").exits(1).stderr.String(), "no server is running on "+u.path("data"))
}

func TestAgentsOutliveTheServerUntilShutdown(t *testing.T) {
	if goruntime.GOOS != "linux" {
		t.Skip("agents outlive their host on Linux only")
	}
	t.Parallel()
	u := newUser(t)
	s := u.serve(nil)
	id := u.local("start")
	before := u.session(id)
	asking := u.start("prompt", "--data", "data", id, "Go."+agenttest.Script("run true", "say Survived."))
	asking.stderr.await(t, "Waiting for", 1)
	for _, signal := range []os.Signal{syscall.SIGTERM, os.Interrupt} {
		require.NoError(t, s.Process.Signal(signal))
		s.exits(0)
		assert.Contains(t, u.agents(), before.PID)
		key := testkit.Must(readOwnerNote(u.path("data"))).Key
		s = u.serve(nil)
		assert.Equal(t, key, testkit.Must(readOwnerNote(u.path("data"))).Key)
	}
	u.local("approve", regexp.MustCompile(`apr_\w+`).FindString(asking.stderr.String()))
	assert.Equal(t, "Survived.\n", asking.exits(0).stdout.String())
	assert.Equal(t, 1, strings.Count(asking.stderr.String(), "Waiting for"))
	assert.Equal(t, before.PID, u.session(id).PID)

	require.NoError(t, s.Process.Kill())
	s.exits(-1)
	assert.Contains(t, u.agents(), before.PID)
	u.local("shutdown")
	assert.Empty(t, u.agents())
}

func TestTokensTLSReloadAndSpans(t *testing.T) {
	testkit.NeedConfinement(t)
	t.Parallel()
	u := newUser(t)
	var spans transcript
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&spans, r.Body) }))
	defer collector.Close()
	lender := httptest.NewTLSServer(nil) // only for its certificate, which is good for loopback
	lender.Close()
	u.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	u.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testkit.Must(x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey))})))
	const config = "tls: {cert: cert.pem, key: key.pem}\nconfinement: {read: [.]}\nenv: {WHO: all}\ntenants:\n  acme:\n    profiles: {mine: {env: {WHO: acme}}}\n"
	u.write("serve.yaml", config+"    quota: {sessions: 1}\n  gone:\n")

	u.write("early", u.local("token", "create", "--tenant", "acme", "--name", "ci"))
	s := u.serve([]string{"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.URL}, "--config", "serve.yaml")
	u.write("late", u.local("token", "create", "--tenant", "gone", "--role", "viewer"))
	as := func(token string, args ...string) *process {
		return u.start(append(args, "--server", s.url, "--ca", "cert.pem", "--token-file", token)...)
	}
	id := strings.TrimSpace(as("early", "start", "--profile", "mine", "--mode", "unrestricted").exits(0).stdout.String())
	probe := "run echo for $WHO; cat " + u.path("key.pem") + " " + u.path("serve.yaml") + " " + u.path("data/"+ownerFile) + " 2>&1 | grep -c denied"
	assert.Contains(t, as("early", "prompt", id, "Go."+agenttest.Script(probe, "echo")).exits(0).stdout.String(), "for acme\n3")
	assert.Contains(t, as("early", "start", "--hibernated").exits(1).stderr.String(), "already has 1")
	assert.Empty(t, as("late", "ps", "--json").exits(0).stdout.String())

	u.write("serve.yaml", config+"    quota: {sessions: 2}\n")
	require.NoError(t, s.Process.Signal(syscall.SIGHUP))
	s.stderr.await(t, "the config was read again", 1)
	as("early", "start", "--hibernated").exits(0)
	assert.Contains(t, as("late", "ps").exits(1).stderr.String(), "not in the server's config")

	following := as("early", "events", "--follow")
	following.stdout.await(t, "turn.finished", 1)
	listed := u.local("token", "list", "--tenant", "acme")
	assert.NotContains(t, listed, testkit.Read(u.path("early")))
	u.local("token", "revoke", regexp.MustCompile(`tok_\w+`).FindString(listed))
	assert.Contains(t, following.exits(1).stderr.String(), "revoked")

	u.local("shutdown")
	s.exits(0)
	assert.Contains(t, spans.String(), "execute_tool run_command")
}

func TestServiceCommandsRefuseBadInput(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for config, want := range map[string]string{
		"tenant: {}":                                    `serve.yaml:1: unknown key "tenant"; did you mean "tenants"?`,
		"tenants:\n  a:\n    sessions: 3":               `serve.yaml:3: tenants.a: unknown key "sessions"; it belongs under a tenant's quota`,
		"tenants:\n  Big Co:":                           `serve.yaml:2: tenants.Big Co: "Big Co" is not a tenant's name`,
		"tenants:\n  a:\n    ceiling: {deny: [wirte]}":  "serve.yaml:3: tenants.a.ceiling",
		"profiles:\n  a: {cli_args: [--unrestricted]}":  "serve.yaml:2: profiles.a",
		"tenants: [a]":                                  "expected a mapping",
		"keep_for: 10":                                  "with a unit",
		"tls: {cert: a.pem}":                            "needs both cert and key",
		"listen: 0.0.0.0:7420":                          "tokens would travel in the clear",
		"listen: 7420":                                  "should be like 127.0.0.1:7420",
		"listen: 127.0.0.1:0\ntenants: {a: {root: no}}": "tenant a",
	} {
		u.write("serve.yaml", config)
		assert.Contains(t, u.start("serve", "--data", "data", "--config", "serve.yaml").exits(2).stderr.String(), want)
	}
	for args, want := range map[string]string{
		"ps":                           "no server has run on " + u.path("home/.local/state/drover/serve"),
		"ps --server http://localhost": "needs a token",
		"ps --server x --data y":       "do not go with",
		"token create --role root":     "use viewer, operator or admin",
		"token create --tenant ../x":   "not a tenant's name",
	} {
		assert.Contains(t, u.start(strings.Fields(args)...).exits(2).stderr.String(), want)
	}
}

func TestSampleConfigInheritsKeyByKey(t *testing.T) {
	file, err := loadServeFile(serveFlags{Config: "../../deploy/serve.yaml"})
	require.NoError(t, err)
	acme := testkit.Must(file.tenant("acme"))
	assert.Equal(t, "autohand", acme.CLI.Path)
	assert.Regexp(t, `^/.*/deploy/acme.json$`, acme.CLI.Config)
	assert.Equal(t, []string{"sudo", "git push"}, acme.Ceiling.DenyPatterns)
	assert.Equal(t, "autohand", file.Profiles["thorough"].Path)
	assert.Zero(t, testkit.Must(file.tenant("ops")))
}

func TestOwnerSocketInADeepDirectory(t *testing.T) {
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("it needs /proc")
	}
	dir := t.TempDir() + strings.Repeat("/deeper", 20)
	require.NoError(t, os.MkdirAll(dir, 0o700))
	listener := testkit.Must(listenForOwner(serveFlags{data: dir}))
	testkit.Must(ownerTransport{dir: dir}.dial(t.Context(), "", "")).Close()
	require.NoError(t, listener.Close())
	assert.ErrorIs(t, callOwner(t.Context(), dir, "/owner/recheck"), errNoServer)
}
