package testbed

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Etcd is a cluster of one member.
type Etcd struct {
	Process
	Address string
}

// NewEtcd prepares one in a folder.
func NewEtcd(dir string) (*Etcd, error) {
	path, err := find("etcd", "conda-forge's package etcd, and Debian's etcd-server")
	e, peer := &Etcd{Address: "127.0.0.1:" + FreePort()}, "http://127.0.0.1:"+FreePort()
	e.Process = Process{Log: filepath.Join(dir, "etcd.log"), path: path, env: []string{}, ready: "http://" + e.Address + "/health", args: []string{
		"--data-dir", filepath.Join(dir, "etcd"), "--listen-client-urls", "http://" + e.Address, "--advertise-client-urls", "http://" + e.Address,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
		"--heartbeat-interval", "50", "--election-timeout", "250",
	}}
	return e, err
}

// AskForCertificates has it also listen at an address with TLS, for clients that
// have the certificate that it has.
func (e *Etcd) AskForCertificates(address, cert, key string) {
	e.args[slices.Index(e.args, "--listen-client-urls")+1] += ",https://" + address
	e.args = append(e.args, "--cert-file", cert, "--key-file", key, "--trusted-ca-file", cert, "--client-cert-auth")
}

// Metrics returns etcd's own figures, by their names with labels.
func (e *Etcd) Metrics() (map[string]float64, error) {
	response, err := probe.Get("http://" + e.Address + "/metrics")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	metrics, lines := map[string]float64{}, bufio.NewScanner(response.Body)
	for lines.Scan() {
		name, value, _ := strings.Cut(lines.Text(), " ")
		metrics[name], _ = strconv.ParseFloat(value, 64)
	}
	return metrics, lines.Err()
}

// Size returns the bytes in all of its keys and values.
func (e *Etcd) Size(ctx context.Context) (size int, err error) {
	everything := strings.NewReader(`{"key": "AA==", "range_end": "AA=="}`)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+e.Address+"/v3/kv/range", everything)
	if err != nil {
		return 0, err
	}
	response, err := probe.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var found struct{ Kvs []struct{ Key, Value []byte } }
	err = json.NewDecoder(response.Body).Decode(&found)
	for _, kv := range found.Kvs {
		size += len(kv.Key) + len(kv.Value)
	}
	return size, err
}

// S3 is SeaweedFS with one bucket, which asks for credentials.
type S3 struct {
	Process
	Address string
	filer   string
}

// credentials also keep the AWS library from looking anywhere but on loopback.
var credentials = []string{"AWS_ACCESS_KEY_ID=testbed", "AWS_SECRET_ACCESS_KEY=testbed-secret", "AWS_EC2_METADATA_DISABLED=true"}

// NewS3 prepares one in a folder.
func NewS3(dir string) (*S3, error) {
	path, err := find("weed", "conda-forge's package seaweedfs")
	if err != nil {
		return nil, err
	}
	data, port, filer := filepath.Join(dir, "s3"), FreePort(), FreePort()
	args := []string{
		"-logtostderr", "server", "-dir", data, "-ip", "127.0.0.1", "-ip.bind", "127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB", "1000", "-volume.max", "64", "-volume.minFreeSpace", "0", "-s3", "-s3.port", port, "-s3.port.iceberg", "0", "-filer.port", filer,
		"-s3.localSocket", filepath.Join(data, "s"), "-filer.localSocket", filepath.Join(data, "f"),
	}
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port.grpc", "s3.port.grpc"} {
		args = append(args, "-"+flag, FreePort())
	}
	s := &S3{Address: "127.0.0.1:" + port, filer: "http://127.0.0.1:" + filer}
	s.Process = Process{Log: filepath.Join(dir, "s3.log"), path: path, args: args, env: append(credentials, "HOME="+data), ready: "http://" + s.Address + "/healthz"}
	return s, os.Mkdir(data, 0o700)
}

// Start returns once the bucket is there.
func (s *S3) Start(ctx context.Context) error {
	if err := s.Process.Start(ctx); err != nil {
		return err
	}
	return Await(ctx, "the bucket is made", func() (bool, error) {
		folder := s.filer + "/buckets/drover/"
		return answers(ctx, http.MethodPost, folder) || answers(ctx, http.MethodGet, folder), nil
	})
}
