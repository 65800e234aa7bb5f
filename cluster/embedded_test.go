package cluster_test

import (
	"crypto/rand"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"gocloud.dev/blob/fileblob"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/bench/testbed"
	"github.com/drover-runtime/drover/cluster"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/supervisor"
)

// embedded is a cluster within the test's process, with a folder for its bucket.
type embedded struct {
	user
	prefix, bucket string
	configure      func(*cluster.Config)
	etcd           *clientv3.Client
	transport      http.Transport
}

type member struct {
	*cluster.Node
	fleet     *embedded
	name, dir string
	toEtcd    *testbed.Proxy
	peers     string
	web       *httptest.Server
}

func newEmbedded(t *testing.T, configure func(*cluster.Config)) *embedded {
	t.Parallel()
	f := &embedded{user: newUser(t), prefix: "/" + rand.Text() + "/", configure: configure}
	f.bucket, f.etcd = f.folder(), Must(clientv3.NewFromURL(need(t, commonEtcd).Address))
	t.Cleanup(func() { f.etcd.Close(); f.transport.CloseIdleConnections() })
	return f
}

func (f *embedded) prepare(name string) *member {
	m := &member{fleet: f, name: name, dir: f.folder(), toEtcd: Must(testbed.NewProxy(need(f.T, commonEtcd).Address))}
	f.Cleanup(func() {
		m.toEtcd.Cut(false)
		if m.Node != nil {
			_ = m.Close() // some tests leave it unable to make its last checkpoints
			m.web.Close()
		}
		m.toEtcd.Close()
		assert.Empty(f, m.agents(), "leaked processes")
	})
	return m
}

func (f *embedded) join(name string) *member {
	m := f.prepare(name)
	require.NoError(f, m.open())
	return m
}

func (m *member) config() cluster.Config {
	f := m.fleet
	config := cluster.Config{
		Runtime: runtime.Config{Dir: m.dir, CLI: agenttest.Simulator(), Logger: slog.New(slog.NewTextHandler(f.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})).With("node", m.name)},
		Etcd:    cluster.Etcd{Config: clientv3.Config{Endpoints: []string{m.toEtcd.Address}}, Prefix: f.prefix, Unprotected: true},
		Bucket:  Must(fileblob.OpenBucket(f.bucket, &fileblob.Options{NoTempDir: true, Metadata: fileblob.MetadataDontWrite})),
		Peers:   Must(net.Listen("tcp", "127.0.0.1:0")), Name: m.name, Lease: lease,
	}
	if m.peers = config.Peers.Addr().String(); f.configure != nil {
		f.configure(&config)
	}
	return config
}

func (m *member) open() error {
	node, err := cluster.Open(m.fleet.ctx, m.config())
	if err != nil {
		return err
	}
	if m.Node != nil {
		m.web.Close()
	}
	m.Node, m.web = node, httptest.NewServer(node)
	return nil
}

func (m *member) agents() []int { return supervisor.Marked(actors.OwnedBy(m.dir)) }

func (m *member) with(token string) *client.Client {
	return Must(client.New(client.Config{URL: m.web.URL, Token: token, HTTP: &http.Client{Transport: &m.fleet.transport}}))
}

func (m *member) as(tenant string) *client.Client {
	return m.with(Must(m.Tokens().Create(m.fleet.ctx, tenant, api.NewToken{Role: api.Admin})).Secret)
}

func (m *member) admin() *client.Client { return m.as(runtime.DefaultTenant) }

func (m *member) tenant(name string) *runtime.Tenant { return Must(m.Runtime().For(m.fleet.ctx, name)) }

// create makes a session on this very node.
func (m *member) create(spec agent.Spec) string {
	s, err := m.Runtime().Create(m.fleet.ctx, spec)
	require.NoError(m.fleet, err)
	return s.ID()
}

func (m *member) has(id string) bool {
	_, err := m.Runtime().Get(m.fleet.ctx, id)
	return err == nil
}

// lose cuts the node off, and returns once another has the session.
func (m *member) lose(id string, heir *member) {
	m.toEtcd.Cut(true)
	m.fleet.until("the session is taken over", func() bool { return heir.has(id) })
}

// objects returns the sizes of those in the bucket whose names hold a text.
func (f *embedded) objects(text string) (sizes map[string]int64) {
	sizes = map[string]int64{}
	_ = filepath.WalkDir(f.bucket, func(path string, entry fs.DirEntry, _ error) error {
		if info, err := entry.Info(); err == nil && !entry.IsDir() && strings.Contains(path[len(f.bucket):], text) {
			sizes[path] = info.Size()
		}
		return nil
	})
	return sizes
}

// keys returns those in etcd whose names hold a text.
func (f *embedded) keys(text string) (keys []string) {
	for _, kv := range Must(f.etcd.Get(f.ctx, f.prefix, clientv3.WithPrefix())).Kvs {
		if strings.Contains(string(kv.Key), text) {
			keys = append(keys, string(kv.Key))
		}
	}
	return keys
}

// breakBucket makes all checkpoints fail, once a session's is up to date.
func (f *embedded) breakBucket(s *runtime.Session) (mend func()) {
	require.NoError(f, s.Settings().SetBudgets(f.ctx, agent.Budgets{}), "which waits for a checkpoint")
	require.NoError(f, os.Rename(f.bucket+"/tenants", f.bucket+"/aside"))
	Write(f.bucket, "tenants", "a file in the folder's place")
	return func() {
		f.until("the folder is back", func() bool { // a retry may make one in between
			return os.RemoveAll(f.bucket+"/tenants") == nil && os.Rename(f.bucket+"/aside", f.bucket+"/tenants") == nil
		})
	}
}
