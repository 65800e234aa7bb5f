package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/custody"
	"github.com/drover-runtime/drover/internal/durable"
)

// clusterFormat is the version of the keys in etcd and the objects in the bucket.
const clusterFormat = 1

// charter is the value of clusterKey.
type charter struct {
	ID     string `json:"id"`
	Format int    `json:"format"`
}

// newName has only characters that are safe in any key.
func newName(length int) string { return strings.ToLower(rand.Text()[:length]) }

// findCluster returns the ID of the cluster in etcd, which it begins if there is
// none. An object with that name shows that all nodes have the same bucket.
func (n *node) findCluster(ctx context.Context) (string, error) {
	key, marker := n.etcd.key(clusterKey), func(id string) string { return "cluster-" + id }
	for {
		response, err := n.etcd.do(ctx, clientv3.OpGet(key))
		if err != nil {
			if n.log.Warn("waiting for etcd", "error", err); !pause(ctx, time.Second) {
				return "", err
			}
			continue
		}
		c := charter{newName(16), clusterFormat}
		if kvs := found(response, 0); len(kvs) > 0 {
			if err := codec.Unmarshal(kvs[0].Value, &c); err != nil || c.Format > clusterFormat {
				return "", agent.Errorf(agent.ErrNewerFormat, "%s in etcd is not of a format that this release reads; upgrade Drover, or use another prefix", key)
			}
			if there, err := n.bucket.Exists(ctx, marker(c.ID)); err != nil {
				return "", bucketFailure(ctx, err)
			} else if !there {
				return "", agent.Errorf(agent.ErrInvalid, "the bucket lacks %s, so it is not the one that the cluster's other nodes use", marker(c.ID))
			}
			return c.ID, nil
		}
		if _, err := n.bucket.put(ctx, marker(c.ID), func(io.Writer) error { return nil }); err != nil {
			return "", err
		}
		if made, err := n.etcd.txn(ctx, []clientv3.Cmp{absent(key)}, []clientv3.Op{clientv3.OpPut(key, string(codec.MustMarshal(c)))}); err == nil && !made.Succeeded {
			n.bucket.remove(ctx, marker(c.ID))
		}
	}
}

// membership is what a data directory remembers of its cluster.
type membership struct {
	Cluster string `json:"cluster"`
	Node    string `json:"node"`
	// Joined means that the cluster has been given all that the directory had before.
	Joined bool `json:"joined,omitzero"`
	// Lease is the last one, and Place where it was held. A copy of the directory
	// somewhere else must not share it.
	Lease clientv3.LeaseID `json:"lease,omitzero"`
	Place string           `json:"place,omitzero"`
	// Lives has, for each deleted tenant, the last deletion that was carried out here.
	Lives map[string]int64 `json:"lives,omitzero"`
}

type identity struct {
	id, path, place string

	mu    sync.Mutex
	saved membership
}

func loadIdentity(data, cluster string) (*identity, error) {
	host, _ := os.Hostname()
	i := &identity{path: filepath.Join(custody.Dir(data), "node.json"), place: host + ":" + data}
	i.saved = membership{Cluster: cluster, Node: newName(12), Lives: map[string]int64{}}
	text, err := os.ReadFile(i.path)
	if err == nil {
		err = codec.Unmarshal(text, &i.saved)
	}
	if i.id = i.saved.Node; err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", i.path, err)
	}
	if i.saved.Cluster != cluster {
		return nil, agent.Errorf(agent.ErrConflict,
			"%s is a node of another cluster than the one in this etcd; correct the endpoints and prefix, or remove %s to bring its sessions into this one", data, custody.Dir(data))
	}
	if i.saved.Place != i.place {
		i.saved.Lease, i.saved.Place = 0, i.place
	}
	return i, nil
}

func (i *identity) look(read func(*membership)) {
	i.mu.Lock()
	defer i.mu.Unlock()
	read(&i.saved)
}

// life returns the revision of the deletion that the tenant's data here comes after.
func (i *identity) life(tenant string) (revision int64) {
	i.look(func(m *membership) { revision = m.Lives[tenant] })
	return revision
}

func (i *identity) change(edit func(*membership)) error {
	i.mu.Lock()
	defer i.mu.Unlock()
	edit(&i.saved)
	dir := filepath.Dir(i.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return errors.Join(renameio.WriteFile(i.path, codec.MustMarshal(i.saved), 0o600, renameio.WithTempDir(dir)), durable.SyncFolder(dir))
}
