package testbed

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/supervisor"
)

// Build compiles orchestrator into a folder. It needs to run within the module.
func Build(ctx context.Context, dir string) (string, error) {
	path := filepath.Join(dir, "orchestrator")
	output, err := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path, "github.com/drover-runtime/drover/cmd/orchestrator").CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build orchestrator: %w: %s", err, output)
	}
	return path, nil
}

// Config describes a cluster of processes.
type Config struct {
	// Dir is an empty folder, by its real path.
	Dir    string
	Binary string
	Etcd   *Etcd
	S3     *S3
	Lease  time.Duration
	CLI    agent.CLI
	// Settings are more lines of each node's config.
	Settings string
}

// Cluster is three nodes, with keys and objects of their own in the services.
type Cluster struct {
	Config
	Nodes []*Node
	// Token is an admin's, of the default tenant.
	Token     string
	transport http.Transport
}

// Node is a process of orchestrator serve, which reaches each service by a proxy.
type Node struct {
	Process
	*client.Client
	Name, Data, URL string
	ToEtcd, ToS3    *Proxy
}

// Serve prepares a node on its own. Its log is beside its data directory.
func Serve(binary, data string, flags ...string) *Node {
	listen := "127.0.0.1:" + FreePort()
	n := &Node{Data: data, URL: "http://" + listen}
	n.Process = Process{
		Log: data + ".log", path: binary, ready: n.URL + "/readyz", env: append(credentials, "HOME="+data+".home", "PATH="+os.Getenv("PATH")),
		args: append([]string{"serve", "--cluster", "--data", data, "--listen", listen, "--peer-listen", "127.0.0.1:" + FreePort()}, flags...),
	}
	return n
}

// Start returns a cluster once all its nodes are ready. Close it.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{Config: config}
	if err := c.start(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	c.transport.MaxIdleConnsPerHost = 256
	space := filepath.Base(filepath.Dir(c.Dir)) + "-" + FreePort()
	for _, name := range []string{"a", "b", "c"} {
		node, err := c.prepare(name, space)
		if err != nil {
			return err
		}
		if err := node.Process.Start(ctx); err != nil {
			return err
		}
	}
	if c.Token, err = c.Nodes[0].Run(ctx, "token", "create", "--role", "admin"); err != nil {
		return err
	}
	for _, node := range c.Nodes {
		if node.Client, err = client.New(client.Config{URL: node.URL, Token: c.Token, HTTP: &http.Client{Transport: &c.transport}, Silence: time.Minute}); err != nil {
			return err
		}
	}
	return c.AwaitWhole(ctx)
}

func (c *Cluster) prepare(name, space string) (_ *Node, err error) {
	// The paths differ in depth too, as those of machines might.
	dir := filepath.Join(c.Dir, name)
	n := Serve(c.Binary, filepath.Join(dir, strings.Repeat("data/", len(c.Nodes)+1)), "--config", filepath.Join(dir, "serve.yaml"), "--node-name", name)
	n.Name, n.Log = name, filepath.Join(dir, "log")
	if n.ToEtcd, err = NewProxy(c.Etcd.Address); err != nil {
		return nil, err
	}
	if n.ToS3, err = NewProxy(c.S3.Address); err != nil {
		n.ToEtcd.Close()
		return nil, err
	}
	c.Nodes = append(c.Nodes, n)
	quoted := func(value any) []byte { text, _ := json.Marshal(value); return text }
	config := fmt.Sprintf(`cli: %s
cli_args: %s
cli_config: autohand.json
env: %s
cluster:
  etcd: {endpoints: [%s], prefix: /%s, unprotected: true}
  bucket: s3://drover?endpoint=http://%s&use_path_style=true&region=local&prefix=%[5]s/
  lease: %[7]s
%s`, quoted(c.CLI.Path), quoted(append([]string{}, c.CLI.Args...)), quoted(c.CLI.Env), quoted(n.ToEtcd.Address), space, n.ToS3.Address, c.Lease, c.Settings)
	return n, errors.Join(os.MkdirAll(dir, 0o700),
		os.WriteFile(filepath.Join(dir, "serve.yaml"), []byte(config), 0o600), os.WriteFile(filepath.Join(dir, "autohand.json"), c.CLI.ConfigJSON, 0o600))
}

// AwaitWhole returns once every node sees them all as ready.
func (c *Cluster) AwaitWhole(ctx context.Context) error {
	return Await(ctx, "all nodes are ready", func() (bool, error) {
		ready := 0
		for _, node := range c.Nodes {
			seen, _ := node.Client.Nodes(ctx)
			for _, other := range seen {
				if other.State == api.NodeReady {
					ready++
				}
			}
		}
		return ready == len(c.Nodes)*len(c.Nodes), nil
	})
}

// Named returns a node by its name, or nil.
func (c *Cluster) Named(name string) *Node {
	for _, node := range c.Nodes {
		if node.Name == name {
			return node
		}
	}
	return nil
}

// Run runs a command of orchestrator on the node's data directory, and returns its output.
func (n *Node) Run(ctx context.Context, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, n.path, append(args, "--data", n.Data)...)
	command.Env, command.Stderr = n.env, &stderr
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("orchestrator %s on node %s: %w: %s", args[0], n.Name, err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// Boot starts the node's process again.
func (n *Node) Boot(ctx context.Context) error { return n.Process.Start(ctx) }

// Agents returns the node's CLIs and their descendants.
func (n *Node) Agents() []int { return supervisor.Marked(actors.OwnedBy(n.Data)) }

// Close kills the nodes and ends their agents, but not the services.
func (c *Cluster) Close() {
	for _, node := range c.Nodes {
		node.End(syscall.SIGKILL)
		keepers, _ := filepath.Glob(filepath.Join(node.Data, "keepers", "*"))
		for _, keeper := range keepers {
			supervisor.Dismiss(keeper)
		}
		supervisor.Sweep(actors.OwnedBy(node.Data))
		node.ToEtcd.Close()
		node.ToS3.Close()
	}
	c.transport.CloseIdleConnections()
}
