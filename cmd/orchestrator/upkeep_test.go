package main

import (
	"bytes"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/testkit"
)

func (u user) doctor(status int) string {
	u.Helper()
	return u.start("doctor", "--simulate", "--data", "data").exits(status).stdout.String()
}

func TestUpkeepWhileServingAndAfter(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	s := u.serve(nil)
	id := u.local("start")
	u.local("prompt", id, "Go."+agenttest.Script("say Remembered."))
	assert.Regexp(t, `ok +store .* is sound \(sessions: 1, events: [1-9]`, u.doctor(0))
	assert.Contains(t, u.start("backup", "--data", "data", "live.tgz").exits(0).stderr.String(), "Sessions: 1.")
	assert.Equal(t, fs.FileMode(0o600), testkit.Must(os.Stat(u.path("live.tgz"))).Mode())
	assert.Contains(t, u.start("compact", "--data", "data").exits(2).stderr.String(), "another process is using")
	u.local("shutdown")
	s.exits(0)

	assert.Contains(t, u.local("compact"), "The store went from")
	piped := u.command("restore", "--data", "piped", "-")
	piped.Stdin = strings.NewReader(u.start("backup", "--data", "data", "-").exits(0).stdout.String())
	require.NoError(t, piped.Start())
	assert.Equal(t, "Restored into "+u.path("piped")+". Sessions: 1.\n", piped.exits(0).stderr.String())

	u.write("half.tgz", testkit.Read(u.path("live.tgz"))[:500])
	for args, want := range map[string]string{
		"backup --data data live.tgz":                   "live.tgz exists",
		"backup --data repo new.tgz":                    "there is no store in",
		"restore --data data live.tgz":                  "overwrites nothing",
		"restore --data repo half.tgz":                  "cut short",
		"restore --data repo --max-bytes 9999 live.tgz": "limit of 9999 bytes",
	} {
		assert.Contains(t, u.start(strings.Fields(args)...).exits(2).stderr.String(), want)
	}
	assert.Empty(t, append(u.glob("repo/*"), u.glob("*new.tgz*")...))

	require.NoError(t, os.RemoveAll(u.path("data")))
	u.local("restore", "live.tgz")
	u.write("serve.yaml", "retention: {event_age: 1ns, event_bytes: 1000000, audit_age: 2160h}")
	s = u.serve(nil, "--config", "serve.yaml")
	s.stderr.await(t, "retention dropped", 1)
	assert.NotContains(t, u.local("events", id), "turn.queued")
	assert.Equal(t, "Again.", u.local("prompt", id, "Go."+agenttest.Script("say Again.")))
	u.local("shutdown")
	s.exits(0)

	require.NoError(t, os.RemoveAll(u.glob("data/tenants/*/sessions/*/cli")[0]))
	assert.Regexp(t, "failed +store +tenant default: session "+id+": there is no saved session", u.doctor(1))
	damaged := bytes.Repeat([]byte("damaged "), 4096)
	u.write("data/drover.db", string(damaged))
	assert.Regexp(t, "failed +store .*left untouched", u.doctor(1))
	assert.Equal(t, string(damaged), testkit.Read(u.path("data/drover.db")))
}
