package cluster

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"time"
)

// peers are the connections between nodes. Each process makes a key and puts the
// public half in etcd, so there is no authority to set up, and no secret to leak:
// a peer is whoever proves the key of a live member.
type peers struct {
	node      *node
	key       ed25519.PublicKey
	tls       *tls.Config
	transport *http.Transport
	server    *http.Server
}

func newPeers(n *node) (*peers, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotAfter: time.Now().AddDate(100, 0, 0)}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, err
	}
	p := &peers{node: n, key: public}
	p.tls = &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, VerifyConnection: p.verify, // in place of a chain and a name
	}
	p.transport = &http.Transport{
		DialContext: (&net.Dialer{Timeout: 2 * time.Second}).DialContext, TLSClientConfig: p.tls.Clone(), TLSHandshakeTimeout: 2 * time.Second,
		ExpectContinueTimeout: 30 * time.Second, MaxIdleConnsPerHost: 128, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
	p.server = &http.Server{ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	return p, nil
}

func (p *peers) verify(connection tls.ConnectionState) error {
	key, _ := connection.PeerCertificates[0].PublicKey.(ed25519.PublicKey)
	if key == nil || !slices.ContainsFunc(p.node.members.Load().seats, func(s *seat) bool { return bytes.Equal(s.member.Key, key) }) {
		return errors.New("the other end is not a member of the cluster")
	}
	return nil
}

func (p *peers) serve(listener net.Listener, handler http.Handler) {
	p.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := p.verify(*r.TLS); err != nil { // a connection can outlast a membership
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		handler.ServeHTTP(w, r)
	})
	if err := p.server.Serve(tls.NewListener(listener, p.tls)); !errors.Is(err, http.ErrServerClosed) {
		p.node.log.Error("other nodes cannot reach this one any more", "error", err)
	}
}

func (p *peers) close() {
	p.server.Close()
	p.transport.CloseIdleConnections()
}

func (n *node) Transport() http.RoundTripper { return n.peers.transport }

func (n *node) peerRoutes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", n.server.Peers())
	mux.HandleFunc("POST "+takePath+"{tenant}/{session}", n.takeOnRequest)
	mux.HandleFunc("POST "+givePath+"{tenant}", n.giveOnRequest)
	return mux
}

// errDeclined is a refusal that would only be repeated.
var errDeclined = errors.New("declined")

// ask makes one of the requests that nodes have among themselves.
func (n *node) ask(ctx context.Context, peer *seat, path string) error {
	ctx, end := within(ctx, peer.Gone)
	defer end(nil)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, peer.URL+path, nil)
	if err != nil || peer.Gone.Err() != nil {
		return peer.missing()
	}
	response, err := n.peers.transport.RoundTrip(request)
	if err != nil {
		return unavailable("node %s does not answer", peer.Name)
	}
	defer response.Body.Close()
	switch why, _ := io.ReadAll(io.LimitReader(response.Body, 1000)); response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusUnprocessableEntity:
		return fmt.Errorf("node %s %w: %s", peer.Name, errDeclined, why)
	default:
		return unavailable("node %s: %s", peer.Name, why)
	}
}

func answerPeer(w http.ResponseWriter, err error, declined bool) {
	if err == nil {
		return
	}
	w.WriteHeader(map[bool]int{true: http.StatusUnprocessableEntity, false: http.StatusServiceUnavailable}[declined])
	_, _ = io.WriteString(w, err.Error())
}
