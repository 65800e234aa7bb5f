package cluster_test

import (
	"bytes"
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob/memblob"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/cluster"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/tokens"
)

func TestDirectoryThatWasUsedAloneBringsAllItHas(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.prepare("b")
	alone := runtime.Config{Dir: b.dir, CLI: agenttest.Simulator(), KeepFor: time.Minute}
	rt := Must(runtime.Open(f.ctx, alone))
	s := Must(rt.Start(f.ctx, agent.Spec{Policy: Unrestricted}))
	Must(Must(s.Prompt(f.ctx, "Go on."+agenttest.Script("write old.txt kept"))).Wait(f.ctx))
	Must(rt.Library().Put(f.ctx, "---\nname: tidy\ndescription: Tidies up\n---\nTidy up.\n"))
	token := Must(tokens.InDir(b.dir).Create(f.ctx, runtime.DefaultTenant, api.NewToken{Role: api.Admin}))
	require.NoError(t, rt.Detach())

	require.NoError(t, b.open())
	assert.Empty(t, b.agents(), "its CLI knew of no lease")
	require.NoError(t, b.Close())

	c := a.with(token.Secret)
	assert.Equal(t, "kept", Read(f.info(c, s.ID()).Workspace, "old.txt"))
	assert.Len(t, Must(a.Runtime().Library().List(f.ctx)), 1)
	assert.NotEmpty(t, Must(a.Runtime().Usage(f.ctx, time.Time{})))
	_, err := runtime.Open(f.ctx, alone)
	assert.ErrorContains(t, err, "is a node of a cluster")
}

func TestSetUpsThatWouldBeUnsafeAreRefused(t *testing.T) {
	f := newEmbedded(t, nil)
	a := f.join("a")
	require.NoError(t, a.Close())
	for want, change := range map[string]func(*cluster.Config){
		"asks for no credential":            func(c *cluster.Config) { c.Etcd.Unprotected = false },
		"not the one that the cluster's":    func(c *cluster.Config) { c.Bucket = memblob.OpenBucket(nil) },
		"a node of another cluster":         func(c *cluster.Config) { c.Etcd.Prefix += "other" },
		"use 2 or more whole seconds":       func(c *cluster.Config) { c.Lease = time.Second },
		"set advertise to this node's HOST": func(c *cluster.Config) { c.Advertise = "0.0.0.0:7421" },
	} {
		f.configure = change
		assert.ErrorContains(t, a.open(), want)
	}
}

func TestPeersAnswerOnlyMembers(t *testing.T) {
	f := newEmbedded(t, nil)
	a := f.join("a")
	for name, certificates := range map[string][]tls.Certificate{"no certificate": nil, "a stranger's": strangersCertificate()} {
		transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: certificates}}
		response, err := (&http.Client{Transport: transport}).Get("https://" + a.peers + "/v1/sessions")
		if !assert.Error(t, err, name) {
			response.Body.Close()
		}
		transport.CloseIdleConnections()
	}
}

func strangersCertificate() []tls.Certificate {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	return server.TLS.Certificates
}

func TestNewSessionsGoWhereThereIsRoom(t *testing.T) {
	f := newEmbedded(t, func(c *cluster.Config) { c.Runtime.MaxLive = map[string]int{"small": 1, "large": 50}[c.Name] })
	small := f.join("small")
	busy := Must(small.Runtime().Start(f.ctx, agent.Spec{}))
	f.join("large")
	c := small.admin()
	f.until("it is seen", func() bool {
		return Must(c.Nodes(f.ctx))[0].Name == "large" && Must(c.Nodes(f.ctx))[0].State == api.NodeReady
	})
	for range 10 {
		assert.Equal(t, "large", f.start(c, api.NewSession{Hibernated: true}).Node)
	}
	assert.Equal(t, agent.StateIdle, Must(busy.Info(f.ctx)).State)
}

func TestImportIsRefusedWhileAnyNodeHasTheSession(t *testing.T) {
	f := newEmbedded(t, nil)
	a, b := f.join("a"), f.join("b")
	c, id := a.admin(), a.create(agent.Spec{Policy: Unrestricted})
	f.run(c, id, "write notes.txt kept")
	var archive bytes.Buffer
	Must(Must(a.Runtime().Get(f.ctx, id)).Export(f.ctx, &archive))

	_, err := b.Runtime().Import(f.ctx, bytes.NewReader(archive.Bytes()), 1<<30)
	assert.ErrorIs(t, err, agent.ErrConflict)
	assert.False(t, b.has(id))

	require.NoError(t, c.Session(id).Delete(f.ctx, true))
	Must(b.Runtime().Import(f.ctx, &archive, 1<<30))
	require.NoError(t, b.Close())
	assert.Equal(t, "kept", Read(f.info(c, id).Workspace, "notes.txt"))
}

func TestDamagedCheckpointIsReportedAndNeverReplacedByABlank(t *testing.T) {
	f := newEmbedded(t, func(c *cluster.Config) { c.Server.Reroute = 200 * time.Millisecond })
	a, b := f.join("a"), f.join("b")
	c, id := b.admin(), a.create(agent.Spec{})
	for name, size := range f.objects("/sessions/") {
		require.NoError(t, os.Truncate(name, size/2))
	}
	sound := a.create(agent.Spec{})
	a.lose(sound, b)

	_, err := c.Session(id).Info(f.ctx)
	assert.ErrorIs(t, err, agent.ErrUnavailable)
	assert.ErrorContains(t, err, "cannot be restored")
	assert.Equal(t, []string{"a"}, Must(c.List(f.ctx, agent.SessionFilter{})).Missing)

	a.toEtcd.Cut(false)
	f.until("its own node has it again", func() bool { _, err := c.Session(id).Info(f.ctx); return err == nil })
	Must(a.Drain(f.ctx, time.Minute))
	assert.True(t, b.has(id))
}
