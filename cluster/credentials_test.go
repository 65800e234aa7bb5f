package cluster_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/drover-runtime/drover/bench/testbed"
	. "github.com/drover-runtime/drover/internal/testkit"
)

// writeCertificate makes one that is its own authority, for both ends on loopback.
func writeCertificate(dir string) {
	key := Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	encoded := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	Write(dir, "cert.pem", encoded("CERTIFICATE", Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		"key.pem", encoded("EC PRIVATE KEY", Must(x509.MarshalECPrivateKey(key))))
}

func TestNodeUsesAnEtcdThatAsksForCredentialsAndAFolderAsItsBucket(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the program")
	}
	t.Parallel()
	u := newUser(t)
	dir, secure := u.folder(), "127.0.0.1:"+testbed.FreePort()
	writeCertificate(dir)
	etcd := need(t, func() (*testbed.Etcd, error) { return testbed.NewEtcd(dir) })
	etcd.AskForCertificates(secure, dir+"/cert.pem", dir+"/key.pem")
	t.Cleanup(func() { etcd.End(syscall.SIGKILL) })
	require.NoError(t, etcd.Start(u.ctx))

	use := func(name, etcdConfig string) {
		Write(dir, name+"/.keep", "", name+".yaml", fmt.Sprintf("\ufeffcluster:\r\n  bucket: %s\r\n  etcd: {prefix: %[1]s, %s}\r\n", name, etcdConfig))
		node := testbed.Serve(need(t, binary), dir+"/"+name+"-data", "--simulate", "--config", dir+"/"+name+".yaml")
		defer node.End(syscall.SIGKILL)
		require.NoError(t, node.Boot(u.ctx))
		id := Must(node.Run(u.ctx, "start"))
		assert.Contains(t, Must(node.Run(u.ctx, "prompt", id, "Hello.")), "Done.")
		assert.True(t, strings.HasPrefix(Must(node.Run(u.ctx, "token", "create")), "tok_"))
		assert.NoDirExists(t, node.Data+"/tokens")
		Must(node.Run(u.ctx, "shutdown"))
		assert.Empty(t, node.Agents())
	}
	use("certified", fmt.Sprintf("endpoints: ['https://%s'], ca: cert.pem, cert: cert.pem, key: key.pem", secure))

	admin := Must(clientv3.NewFromURL(etcd.Address))
	defer admin.Close()
	for _, name := range []string{"root", "drover"} {
		Must(admin.UserAdd(u.ctx, name, name+"-password"))
		Must(admin.RoleAdd(u.ctx, name))
		Must(admin.UserGrantRole(u.ctx, name, name))
	}
	Must(admin.RoleGrantPermission(u.ctx, "drover", "named/", clientv3.GetPrefixRangeEnd("named/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	Must(admin.AuthEnable(u.ctx))
	Write(dir, "password", "drover-password\r\n")
	use("named", fmt.Sprintf("endpoints: ['%s'], username: drover, password_file: password", etcd.Address))

	Write(dir, "password", "wrong")
	output, err := exec.CommandContext(u.ctx, need(t, binary), "serve", "--cluster", "--simulate", "--config", dir+"/named.yaml", "--data", dir+"/other",
		"--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0").CombinedOutput()
	assert.Error(t, err)
	assert.Contains(t, string(output), "authentication failed")
}
