// This example runs two nodes of a cluster within one program, and moves a session
// from one to the other. It uses the simulator, and an etcd on this machine:
//
//	go run ./examples/cluster 127.0.0.1:2379
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/cluster"
	"github.com/drover-runtime/drover/examples/internal/example"
	"github.com/drover-runtime/drover/runtime"
)

func main() {
	ctx, dir := context.Background(), example.Must(os.MkdirTemp("", "drover-example-"))
	defer os.RemoveAll(dir)
	bucket := memblob.OpenBucket(nil) // real nodes share one in S3
	defer bucket.Close()
	etcd := cluster.Etcd{Config: clientv3.Config{Endpoints: os.Args[1:]}, Prefix: "/example-" + rand.Text(), Unprotected: true}

	east, west := example.Must(join(ctx, filepath.Join(dir, "east"), etcd, bucket)), example.Must(join(ctx, filepath.Join(dir, "west"), etcd, bucket))
	defer east.Close()
	defer west.Close()

	s := example.Must(east.Runtime().Start(ctx, agent.Spec{Policy: agent.Policy{Allow: []string{"read", "write"}}}))
	example.Must(example.Must(s.Prompt(ctx, "Take a note."+agenttest.Script("write note.txt marzipan"))).Wait(ctx))
	fmt.Println("sessions moved:", example.Must(east.Drain(ctx, time.Minute)))

	s = example.Must(west.Runtime().Get(ctx, s.ID()))
	turn := example.Must(example.Must(s.Prompt(ctx, "Read it."+agenttest.Script("read note.txt", "echo"))).Wait(ctx))
	fmt.Printf("on %s: %s\n", example.Must(s.Info(ctx)).Node, turn.Output)
}

func join(ctx context.Context, dir string, etcd cluster.Etcd, bucket *blob.Bucket) (*cluster.Node, error) {
	peers, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	return cluster.Open(ctx, cluster.Config{
		Runtime: runtime.Config{Dir: dir, CLI: agenttest.Simulator()},
		Etcd:    etcd,
		Bucket:  bucket,
		Peers:   peers,
		Name:    filepath.Base(dir),
	})
}
