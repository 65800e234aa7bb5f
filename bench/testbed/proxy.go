package testbed

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// Proxy is a stretch of network that can be cut.
type Proxy struct {
	Address string
	// Sent counts the bytes that clients have written.
	Sent atomic.Int64

	listener net.Listener
	work     sync.WaitGroup
	mu       sync.Mutex
	mended   *sync.Cond
	cut      bool
	conns    map[net.Conn]bool
}

// NewProxy passes connections on to an address.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{Address: listener.Addr().String(), listener: listener, conns: map[net.Conn]bool{}}
	p.mended = sync.NewCond(&p.mu)
	p.work.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			server, err := net.Dial("tcp", target)
			if err != nil {
				client.Close()
				continue
			}
			p.mu.Lock()
			p.conns[client] = true
			p.mu.Unlock()
			p.work.Go(func() { p.pass(client, server, &p.Sent) })
			p.work.Go(func() { p.pass(server, client, new(atomic.Int64)) })
		}
	})
	return p, nil
}

func (p *Proxy) pass(from, to net.Conn, count *atomic.Int64) {
	_, _ = io.Copy(writerFunc(func(data []byte) (int, error) {
		p.mu.Lock()
		for p.cut {
			p.mended.Wait()
		}
		p.mu.Unlock()
		count.Add(int64(len(data)))
		return to.Write(data)
	}), from)
	from.Close()
	to.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.conns, from)
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(data []byte) (int, error) { return w(data) }

// Cut holds all bytes back, with no error, or lets them through again, however late.
func (p *Proxy) Cut(cut bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut = cut
	p.mended.Broadcast()
}

// Close ends all connections.
func (p *Proxy) Close() {
	p.listener.Close()
	p.Cut(false)
	p.mu.Lock()
	for conn := range p.conns {
		conn.Close()
	}
	p.mu.Unlock()
	p.work.Wait()
}
