package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"gocloud.dev/blob"
	"gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/s3blob" // for s3:// buckets

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/cluster"
	"github.com/drover-runtime/drover/internal/textfile"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/supervisor"
)

const defaultPeerListen = ":7421"

// clusterEntry is the same on all nodes. What differs between them is in flags.
type clusterEntry struct {
	Etcd etcdEntry `json:"etcd"`
	// Bucket is an s3:// URL, or a folder that all nodes share.
	Bucket      string        `json:"bucket"`
	Lease       time.Duration `json:"lease"`
	SharedRoots bool          `json:"shared_roots"`

	etcd cluster.Etcd
}

type etcdEntry struct {
	Endpoints    []string `json:"endpoints"`
	Prefix       string   `json:"prefix"`
	CA           string   `json:"ca"`
	Cert         string   `json:"cert"`
	Key          string   `json:"key"`
	Username     string   `json:"username"`
	PasswordFile string   `json:"password_file"`
	Unprotected  bool     `json:"unprotected"`
}

func (c *clusterEntry) given() bool { return c.Bucket != "" || c.Etcd.Endpoints != nil }

func (c *clusterEntry) inS3() bool { return strings.HasPrefix(c.Bucket, "s3://") }

// cluster returns the paths that agents must not read.
func (r *configReader) cluster(c *clusterEntry) (hide []string) {
	e := c.Etcd
	c.etcd = cluster.Etcd{Prefix: e.Prefix, Unprotected: e.Unprotected}
	c.etcd.Endpoints, c.etcd.Username = e.Endpoints, e.Username
	if len(e.Endpoints) == 0 {
		r.check(errors.New("it needs etcd's endpoints"), "cluster")
	}
	switch {
	case c.Bucket == "" || strings.Contains(c.Bucket, "://") && !c.inS3():
		r.check(errors.New("it needs a bucket: an s3:// URL, or the path of a folder that all nodes share"), "cluster")
	case !c.inS3():
		hide, c.Bucket = append(hide, c.Bucket), r.dir.Path(c.Bucket)
	}
	if e.CA != "" || e.Cert != "" || e.Key != "" {
		config, err := transport.TLSInfo{TrustedCAFile: r.dir.Path(e.CA), CertFile: r.dir.Path(e.Cert), KeyFile: r.dir.Path(e.Key)}.ClientConfig()
		r.check(err, "cluster", "etcd")
		c.etcd.TLS = config
	}
	if (e.Username == "") != (e.PasswordFile == "") {
		r.check(errors.New("username and password_file go together"), "cluster", "etcd")
	} else if e.Username != "" {
		password, err := textfile.Read(r.dir.Path(e.PasswordFile), 4096)
		r.check(err, "cluster", "etcd", "password_file")
		c.etcd.Password = strings.TrimRight(string(password), "\r\n")
	}
	for _, secret := range []string{e.Key, e.PasswordFile} {
		if secret != "" {
			hide = append(hide, secret)
		}
	}
	return hide
}

// checkCluster keeps a node from running alone by mistake, and the other way round.
func (flags serveFlags) checkCluster(file *serveFile) error {
	switch given := file.Cluster.given(); {
	case flags.Cluster && !given:
		return agent.Errorf(agent.ErrInvalid, "--cluster needs a config with etcd and bucket under the key cluster")
	case !flags.Cluster && given:
		return agent.Errorf(agent.ErrInvalid, "the config describes a cluster; pass --cluster to join it")
	case !flags.Cluster && flags.nodeName+flags.peerListen+flags.advertise != "":
		return agent.Errorf(agent.ErrInvalid, "--node-name, --peer-listen and --advertise go with --cluster")
	case given && !file.Cluster.inS3():
		realPath := func(path string) string {
			path, _ = filepath.Abs(path)
			resolved, _ := filepath.EvalSymlinks(path)
			return cmp.Or(resolved, path)
		}
		for _, name := range append(slices.Collect(maps.Keys(file.Tenants)), runtime.DefaultTenant) {
			if tenant, _ := file.tenant(name); tenant.Root != "" && supervisor.Overlap(realPath(tenant.Root), realPath(file.Cluster.Bucket)) {
				return agent.Errorf(agent.ErrInvalid, "the bucket overlaps the root of tenant %s, whose agents could read all sessions", name)
			}
		}
	}
	return nil
}

func (c *clusterEntry) openBucket(ctx context.Context) (bucket *blob.Bucket, err error) {
	if c.inS3() {
		// Layers have checksums of their own, and the library prints a line for each answer without its kind.
		address, options, _ := strings.Cut(c.Bucket, "?")
		bucket, err = blob.OpenBucket(ctx, address+"?"+options+"&response_checksum_validation=when_required")
	} else {
		bucket, err = fileblob.OpenBucket(c.Bucket, &fileblob.Options{NoTempDir: true, DirFileMode: 0o700, Metadata: fileblob.MetadataDontWrite})
	}
	if err != nil {
		return nil, fmt.Errorf("%w bucket: %w", agent.ErrInvalid, err)
	}
	return bucket, nil
}

// join opens the data directory as a node.
func (s *service) join(ctx context.Context, api server.Config) (err error) {
	entry := s.file.Load().Cluster
	config := cluster.Config{
		Runtime: s.runtimeConfig(), Server: api, Etcd: entry.etcd, Lease: entry.Lease, SharedRoots: entry.SharedRoots,
		Name: s.flags.nodeName, Advertise: s.flags.advertise,
	}
	if config.Bucket, err = entry.openBucket(ctx); err != nil {
		return err
	}
	if config.Peers, err = net.Listen("tcp", cmp.Or(s.flags.peerListen, defaultPeerListen)); err != nil {
		return agent.Errorf(agent.ErrConflict, "%v; pick another address with --peer-listen", err)
	}
	if address := config.Peers.Addr().(*net.TCPAddr); address.IP.IsUnspecified() && config.Advertise == "" {
		host, _ := os.Hostname()
		config.Advertise = fmt.Sprint(host, ":", address.Port)
	}
	if s.node, err = cluster.Open(ctx, config); err == nil {
		s.rt, s.api, s.closer = s.node.Runtime(), s.node.Server(), s.node
	}
	return err
}
