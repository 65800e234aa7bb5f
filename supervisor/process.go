// Package supervisor runs operating-system processes so that none outlives
// its owner, and decides when a crashed one is started again.
//
// Each process runs under a keeper: a copy of the host binary that adopts the
// orphans of the tree, and ends them all when the process exits or the host
// goes away. Told to Keep the process, it waits a while for another host first.
package supervisor

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/internal/failpoint"
	"github.com/drover-runtime/drover/internal/reexec"
)

// Command is a program to run.
type Command struct {
	Path string
	Args []string // without the program's name
	Env  []string // all of it; nothing is inherited
	Dir  string
	// Mark is inherited by the whole tree, so that Sweep can find it if the
	// keeper itself is killed. The default is a random one.
	Mark string
	// Capture gives the program no input, and keeps its stdout with its stderr.
	Capture bool
	// Confinement, if set, bounds what the tree can reach.
	Confinement *Confinement
	// MemoryLimit ends a tree that holds more bytes than that. It is checked four
	// times a second.
	MemoryLimit int64
	// Keep, if set, lets the tree outlive the host.
	Keep *Keep
	// Fence, if set, is a file that SetFence must keep renewing, or the tree
	// is ended, whatever has become of the host.
	Fence string
	// TailBytes is how much of the end of stderr to keep. The default is 8 KiB.
	TailBytes int
}

// Exit is how a process ended.
type Exit struct {
	Code   int // -1 after a signal
	Status string
	Tail   string
	// OverMemory means that it was ended for its MemoryLimit, and Fenced for its Fence.
	OverMemory, Fenced bool
}

// ErrExec reports a program that could not be run at all.
var ErrExec = errors.New("cannot run program")

// keeperPatience is how long a keeper may take to obey before it is killed.
const keeperPatience = 5 * time.Second

// Process is a running tree of processes.
type Process struct {
	PID int
	// Stdin and Stdout are sockets, not pipes: a pipe could be reopened through
	// /proc by the agent's tools, to forge either side of the conversation.
	Stdin, Stdout net.Conn

	// Received is the number of the last command that had reached an adopted
	// program's keeper, and Note is its Keep's.
	Received uint64
	Note     []byte

	mark        string
	keptIn      string
	keeper      *os.Process
	control, in net.Conn
	reports     *json.Decoder
	kill        sync.Once
	left        atomic.Bool
}

// report is what a keeper tells the host: first PID or Error, then Exit.
type report struct {
	PID      int
	Received uint64
	Note     []byte
	Error    string
	Exit     *Exit
}

// order is what a host tells the keeper.
type order struct {
	Kill      bool
	Committed int64
}

// Start runs the command. The caller must call Wait, and close Stdin and Stdout.
func Start(command Command) (*Process, error) {
	failpoint.Reach(failpoint.BeforeSpawn)
	command.Mark = cmp.Or(command.Mark, rand.Text())
	p := &Process{mark: command.Mark}
	theirs, err := pairs(&p.control, &p.in, &p.Stdout)
	keeper := &exec.Cmd{
		Path:        selfPath(),
		Args:        append([]string{"drover-keeper"}, reexec.Args(keeperHelper)...),
		Env:         []string{"GOMAXPROCS=1"},
		Dir:         "/",
		ExtraFiles:  theirs,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the terminal's Ctrl-C
	}
	if err == nil {
		err = keeper.Start()
		closeAll(theirs) // so that a dead keeper reads as end of file
	}
	if err != nil {
		p.hangUp()
		return nil, fmt.Errorf("start keeper: %w", err)
	}
	if p.keeper, p.Stdin = keeper.Process, p.in; command.Keep != nil {
		p.keptIn, p.Stdin = command.Keep.Dir, framed{p.in}
	}
	p.reports = json.NewDecoder(p.control)
	var first report
	_ = p.control.SetDeadline(time.Now().Add(time.Minute))
	// JSON would spoil paths and variables that are not UTF-8.
	err = gob.NewEncoder(p.control).Encode(command)
	failpoint.Reach(failpoint.DuringSpawn)
	if err := cmp.Or(err, p.reports.Decode(&first)); err != nil {
		first.Error = "its keeper did not answer: " + err.Error()
	}
	_ = p.control.SetDeadline(time.Time{})
	if first.Error != "" {
		p.Kill()
		p.Wait()
		p.hangUp()
		p.Release()
		if first.PID < 0 {
			return nil, fmt.Errorf("%w: %s", ErrExec, first.Error)
		}
		return nil, fmt.Errorf("start %s: %s", command.Path, first.Error)
	}
	p.PID = first.PID
	failpoint.Reach(failpoint.AfterSpawn)
	return p, nil
}

// Kill ends the whole tree. It does not block.
func (p *Process) Kill() {
	p.kill.Do(func() {
		p.order(order{Kill: true})
		_ = p.control.SetReadDeadline(time.Now().Add(keeperPatience))
	})
}

func (p *Process) order(o order) {
	_ = p.control.SetWriteDeadline(time.Now().Add(time.Second))
	_ = json.NewEncoder(p.control).Encode(o)
}

func (p *Process) hangUp() {
	for _, conn := range []net.Conn{p.in, p.Stdout, p.control} {
		if conn != nil {
			conn.Close()
		}
	}
}

// reaping bounds the threads that block in wait4.
var reaping = make(chan struct{}, 4)

// reap ends a keeper that has nothing left to do, or is stuck.
func reap(keeper *os.Process) {
	reaping <- struct{}{}
	defer func() { <-reaping }()
	_ = keeper.Kill()
	if _, err := keeper.Wait(); err != nil {
		_ = keeper.Release() // it was an earlier host's child
	}
}

// Wait returns once the process and all its descendants are gone. It waits in
// the network poller, so it holds no thread. Call it once.
func (p *Process) Wait() Exit {
	var last report
	err := p.reports.Decode(&last)
	switch {
	case p.left.Load():
		_ = p.keeper.Release()
		return Exit{Code: -1, Status: "left running"}
	case !p.Kept():
		p.control.Close()
		reap(p.keeper)
	case last.Exit == nil:
		_ = p.keeper.Kill() // it may be stuck
	}
	if err != nil || last.Exit == nil {
		if p.PID > 0 {
			_ = syscall.Kill(-p.PID, syscall.SIGKILL) // its group may hold some that dropped the mark
		}
		Sweep(func(mark string) bool { return mark == p.mark })
		return Exit{Code: -1, Status: "its keeper died"}
	}
	return *last.Exit
}

// Run runs a command to its end, or until ctx is done, and captures its output.
func Run(ctx context.Context, command Command) (Exit, error) {
	if ctx.Err() != nil {
		return Exit{}, context.Cause(ctx)
	}
	command.Capture = true
	p, err := Start(command)
	if err != nil {
		return Exit{}, err
	}
	p.Stdin.Close()
	p.Stdout.Close()
	stop := context.AfterFunc(ctx, p.Kill)
	exit := p.Wait()
	if !stop() {
		return exit, context.Cause(ctx)
	}
	return exit, nil
}

// pairs connects each of ours, and returns the other ends.
func pairs(ours ...*net.Conn) (theirs []*os.File, err error) {
	for _, conn := range ours {
		var other *os.File
		if *conn, other, err = socketPair(); err != nil {
			closeAll(theirs)
			return nil, err
		}
		theirs = append(theirs, other)
	}
	return theirs, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}

func socketPair() (net.Conn, *os.File, error) {
	syscall.ForkLock.RLock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, fmt.Errorf("socketpair: %w", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "host"), os.NewFile(uintptr(fds[1]), "child")
	defer ours.Close()
	conn, err := net.FileConn(ours)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn, theirs, nil
}
