package supervisor

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/agent/autohand"
)

// The files in a keeper's folder.
const (
	socketFile = "socket"
	lockFile   = "lock" // its holder is the keeper, whatever has become of pids
	tokenFile  = "token"
	spoolFile  = "spool"
)

// maxInput bounds what waits for a program that is not reading.
const maxInput = 128 << 20

// relay is the keeper's side of a program that outlives its host.
type relay struct {
	keep     Keep
	token    []byte
	lock     *os.File
	listener *net.UnixListener
	spool    *spool
	// in and out are the keeper's ends of the program's stdin and stdout.
	in, out net.Conn

	mu       sync.Mutex
	changed  sync.Cond
	queue    [][]byte // for the program; an empty line ends its input
	queued   int
	received uint64
}

// visitor is one host's connections.
type visitor struct {
	control, in, out net.Conn
	offset           int64
}

// newRelay returns the program's ends of its stdin and stdout too.
func newRelay(keep Keep) (r *relay, stdin, stdout *os.File, err error) {
	r = &relay{keep: keep, token: []byte(rand.Text())}
	r.changed.L = &r.mu
	// From within the folder, its path can be of any length, and can change.
	if err := errors.Join(os.MkdirAll(keep.Dir, 0o700), os.Chdir(keep.Dir)); err != nil {
		return nil, nil, nil, err
	}
	var errs [6]error
	var file *os.File
	r.lock, errs[0] = os.OpenFile(lockFile, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	file, errs[1] = os.OpenFile(spoolFile, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	r.listener, errs[2] = net.ListenUnix("unix", &net.UnixAddr{Name: socketFile})
	r.in, stdin, errs[3] = socketPair()
	r.out, stdout, errs[4] = socketPair()
	errs[5] = os.WriteFile(tokenFile, r.token, 0o600)
	if err := errors.Join(errs[:]...); err != nil {
		return nil, nil, nil, err
	}
	r.spool = newSpool(file, maxSpool)
	return r, stdin, stdout, syscall.FcntlFlock(r.lock.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
}

// serve attends to one host after another, until none comes in time.
func (r *relay) serve(current visitor, t *tree) {
	go r.spool.fill(r.out)
	go r.feed()
	go func() {
		<-t.ended
		r.spool.drain()
		_ = r.out.(*net.UnixConn).CloseRead() // in case something that escaped holds it open
	}()
	for {
		r.attend(current, t)
		away, back := context.WithCancel(context.Background())
		r.spool.mu.Lock()
		unseen := r.spool.follow(away, r.spool.committed)
		r.spool.mu.Unlock()
		go autohand.AcknowledgeAll(unseen, func(line []byte) { r.enqueue(0, line) })
		var ok bool
		current, ok = r.await(t.program.Pid)
		if back(); !ok {
			return
		}
	}
}

// attend returns when the host has gone, and all that it sent has been taken.
func (r *relay) attend(h visitor, t *tree) {
	ctx, gone := context.WithCancel(context.Background())
	defer gone()
	// Hosts commit in large steps, which a run of short-lived ones would never reach.
	r.spool.commit(h.offset)
	go func() {
		defer h.out.Close()
		_, _ = io.CopyBuffer(struct{ io.Writer }{h.out}, r.spool.follow(ctx, h.offset), make([]byte, 128<<10))
	}()
	go func() {
		select {
		case <-t.ended:
			_ = json.NewEncoder(h.control).Encode(report{Exit: &t.exit})
		case <-ctx.Done():
		}
	}()
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		r.readFrames(h.in)
	}()
	t.obey(h.control, r.spool.commit)
	<-drained
	h.control.Close()
	h.in.Close()
}

// A frame is a command's number or zero, a length, and that many bytes. One that
// a dying host cut short is dropped whole.
const frameHeader = 12

func (r *relay) readFrames(in io.Reader) {
	var header [frameHeader]byte
	for {
		if _, err := io.ReadFull(in, header[:]); err != nil {
			return
		}
		line := make([]byte, min(binary.BigEndian.Uint32(header[8:]), maxInput))
		if _, err := io.ReadFull(in, line); err != nil {
			return
		}
		r.enqueue(binary.BigEndian.Uint64(header[:]), line)
	}
}

func (r *relay) enqueue(number uint64, line []byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.queued > maxInput {
		return // it has stopped reading, which the host finds as a stall
	}
	r.queue, r.queued, r.received = append(r.queue, line), r.queued+len(line), max(r.received, number)
	r.changed.Signal()
}

func (r *relay) feed() {
	for {
		r.mu.Lock()
		for len(r.queue) == 0 {
			r.changed.Wait()
		}
		line := r.queue[0]
		r.queue[0], r.queue, r.queued = nil, r.queue[1:], r.queued-len(line)
		r.mu.Unlock()
		if len(line) == 0 {
			r.in.Close()
		} else {
			_, _ = r.in.Write(line)
		}
	}
}

// await returns the next host that proves its right, within the grace period.
func (r *relay) await(pid int) (visitor, bool) {
	_ = r.listener.SetDeadline(time.Now().Add(r.keep.Grace))
	for {
		control, err := r.listener.AcceptUnix()
		if err != nil {
			return visitor{}, false
		}
		h, err := r.greet(control)
		if err == nil {
			r.mu.Lock()
			received := r.received
			r.mu.Unlock()
			_ = json.NewEncoder(control).Encode(report{PID: pid, Received: received, Note: r.keep.Note})
			return h, true
		}
		control.Close()
	}
}

// greet reads an offset and the token, with the host's two sockets attached.
func (r *relay) greet(control *net.UnixConn) (h visitor, err error) {
	_ = control.SetDeadline(time.Now().Add(keeperPatience))
	defer control.SetDeadline(time.Time{}) //nolint:errcheck // a closed connection fails its next use
	hello, rights := make([]byte, 128), make([]byte, syscall.CmsgSpace(2*4))
	n, rightsLength, _, _, err := control.ReadMsgUnix(hello, rights)
	if err != nil {
		return h, err
	}
	var files []*os.File
	messages, _ := syscall.ParseSocketControlMessage(rights[:rightsLength])
	for _, message := range messages {
		fds, _ := syscall.ParseUnixRights(&message)
		for _, fd := range fds {
			file := os.NewFile(uintptr(fd), "host")
			defer file.Close()
			files = append(files, file)
		}
	}
	if n < 8 || subtle.ConstantTimeCompare(hello[8:n], r.token) != 1 || len(files) != 2 {
		return h, errors.New("not the owner")
	}
	h.control, h.offset = control, int64(binary.BigEndian.Uint64(hello))
	r.spool.mu.Lock()
	defer r.spool.mu.Unlock()
	if h.offset < r.spool.committed || h.offset > r.spool.size {
		return h, errors.New("the host's journal is from another history")
	}
	if h.in, err = net.FileConn(files[0]); err == nil {
		h.out, err = net.FileConn(files[1])
	}
	return h, err
}
