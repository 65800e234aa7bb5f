package main

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/drover-runtime/drover/agent"
)

const defaultListen = "127.0.0.1:7420"

// listen opens the public listener, and returns its URL.
func (s *service) listen() (net.Listener, string, error) {
	file := s.file.Load()
	wanted := cmp.Or(s.flags.listen, file.Listen, defaultListen)
	address, err := net.ResolveTCPAddr("tcp", wanted)
	if err != nil {
		return nil, "", fmt.Errorf("%w address to listen on, which should be like %s: %w", agent.ErrInvalid, defaultListen, err)
	}
	if !address.IP.IsLoopback() && file.certificate == nil && !s.flags.plaintext {
		return nil, "", agent.Errorf(agent.ErrInvalid,
			"other machines could reach %s, and tokens would travel in the clear; set tls in the config, or pass --allow-plaintext behind a proxy", wanted)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", agent.Errorf(agent.ErrConflict, "%v; pick another address with --listen", err)
	}
	if file.certificate == nil {
		return listener, "http://" + listener.Addr().String(), nil
	}
	return tls.NewListener(listener, &tls.Config{
		NextProtos:     []string{"h2", "http/1.1"},
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.file.Load().certificate, nil },
	}), "https://" + listener.Addr().String(), nil
}
