// Package cluster makes several Drover hosts one fleet. etcd says which nodes are
// alive and which one owns each session; a bucket holds the sessions' checkpoints.
// docs/cluster.md is its manual.
//
// Each node is an http.Handler that answers for the whole fleet.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"gocloud.dev/blob"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/tokens"
)

// Config sets up a Node. It needs Etcd, Bucket, Peers and the runtime's Dir. All
// nodes need the same tenants, profiles and callbacks.
type Config struct {
	Runtime runtime.Config
	// Server has its Runtime and Tokens filled in.
	Server server.Config
	Etcd   Etcd
	// Bucket is where all nodes keep checkpoints. The caller closes it, last.
	Bucket *blob.Bucket
	// Peers is where the other nodes reach this one. The Node closes it.
	Peers net.Listener
	// Advertise is its host and port as they see it. The default is its own address.
	Advertise string
	// Name is for people. The default is the machine's.
	Name string
	// Lease is how long a silent node keeps its sessions, in whole seconds. The
	// default is 10 seconds, and the least 2.
	Lease time.Duration
	// SharedRoots says that all nodes see the tenants' roots at the same paths, so
	// that a session which works in place goes on there after a move. Otherwise its
	// folder is in its checkpoints, and it goes on in a copy.
	SharedRoots bool
}

func (c *Config) complete() (err error) {
	if c.Bucket == nil || c.Peers == nil || c.Runtime.Dir == "" {
		return agent.Errorf(agent.ErrInvalid, "a node needs a bucket, a listener for its peers and a data directory")
	}
	if c.Lease = cmp.Or(c.Lease, 10*time.Second); c.Lease < 2*time.Second || c.Lease%time.Second != 0 {
		return agent.Errorf(agent.ErrInvalid, "the lease is %s; use 2 or more whole seconds", c.Lease)
	}
	c.Advertise = cmp.Or(c.Advertise, c.Peers.Addr().String())
	host, port, err := net.SplitHostPort(c.Advertise)
	if err != nil || host == "" || net.ParseIP(host).IsUnspecified() || strings.ContainsAny(c.Advertise, "/@?# ") {
		return agent.Errorf(agent.ErrInvalid, "other nodes cannot reach %.100q; set advertise to this node's HOST:PORT", c.Advertise)
	}
	c.Advertise = net.JoinHostPort(host, port) // which keeps brackets for IPv6 only
	host, _ = os.Hostname()
	if c.Name = cmp.Or(c.Name, host); len(c.Name) > agent.MaxNameBytes {
		return agent.Errorf(agent.ErrInvalid, "the node's name is longer than %d bytes", agent.MaxNameBytes)
	}
	c.Runtime.Logger = cmp.Or(c.Runtime.Logger, slog.New(slog.DiscardHandler))
	c.Runtime.Dir, err = filepath.Abs(c.Runtime.Dir)
	return err
}

// Etcd is the way to a cluster's etcd. Whoever can write there controls the fleet,
// and agents can use the network, so it must ask for a certificate or a password.
type Etcd struct {
	clientv3.Config
	// Prefix starts all of the fleet's keys. The default is "/drover/".
	Prefix string
	// Unprotected allows an etcd that asks for neither, where agents cannot reach it.
	Unprotected bool
}

// Node is one host of a cluster.
type Node struct {
	n       *node
	closing sync.Once
	closed  error
}

// Open joins the cluster, or begins it, and returns once the node takes requests.
// It waits for etcd for as long as ctx allows. The sessions of a data directory
// that was used alone become the cluster's.
func Open(ctx context.Context, config Config) (*Node, error) {
	n, err := newNode(config)
	if err == nil {
		if err = n.start(ctx); err == nil {
			return &Node{n: n}, nil
		}
		err = errors.Join(err, n.stop(true))
	}
	if config.Peers != nil {
		config.Peers.Close()
	}
	return nil, err
}

func (n *Node) ServeHTTP(w http.ResponseWriter, r *http.Request) { n.n.server.ServeHTTP(w, r) }

// Server returns the handler that ServeHTTP calls.
func (n *Node) Server() *server.Server { return n.n.server }

// Runtime has the sessions that this node owns at the moment. One that is made
// there starts here, and is kept like any other. Reach the rest over HTTP.
func (n *Node) Runtime() *runtime.Runtime { return n.n.rt }

// Tokens returns the fleet's tokens.
func (n *Node) Tokens() *tokens.Keyring { return n.n.config.Server.Tokens }

// DeleteTenant is the runtime's, for every node and the bucket.
func (n *Node) DeleteTenant(ctx context.Context, name string) error {
	return n.n.DeleteTenant(ctx, name)
}

// Drain moves all the node's sessions to others, with nothing lost, and has it take
// no more until it is opened again. A turn has until grace to end, and otherwise
// goes on in its new place as an interrupted one. After an error, the sessions
// that did not move go on here.
func (n *Node) Drain(ctx context.Context, grace time.Duration) (moved int, err error) {
	return n.n.drain(ctx, grace)
}

// Close ends every CLI, makes a last checkpoint of each session, and gives up the
// lease, so that the others take over at once. It may be called more than once.
func (n *Node) Close() error { return n.close(false) }

// Detach is Close for a restart: if the node has sessions, its lease is left to run
// out. A node that is opened before it does keeps them, and with KeepFor, their CLIs.
func (n *Node) Detach() error { return n.close(true) }

func (n *Node) close(leave bool) error {
	n.closing.Do(func() { n.closed = n.n.stop(leave) })
	return n.closed
}
