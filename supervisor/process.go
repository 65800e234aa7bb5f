// Package supervisor runs operating-system processes so that none outlives
// its owner, and decides when a crashed one is started again.
//
// Each process runs under a keeper: a copy of the host binary that adopts the
// orphans of the tree, and ends them all when the process exits or the host
// goes away.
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
	"syscall"
	"time"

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
	// TailBytes is how much of the end of stderr to keep. The default is 8 KiB.
	TailBytes int
}

// Exit is how a process ended.
type Exit struct {
	Code   int // -1 after a signal
	Status string
	Tail   string
	// OverMemory means that it was ended for its MemoryLimit.
	OverMemory bool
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

	mark    string
	keeper  *exec.Cmd
	control net.Conn
	reports *json.Decoder
	kill    sync.Once
}

// report is what a keeper tells the host: first PID or Error, then Exit.
type report struct {
	PID   int
	Error string
	Exit  *Exit
}

// Start runs the command. The caller must call Wait, and close Stdin and Stdout.
func Start(command Command) (_ *Process, err error) {
	command.Mark = cmp.Or(command.Mark, rand.Text())
	p := &Process{mark: command.Mark}
	p.keeper = &exec.Cmd{
		Path:        selfPath(),
		Args:        append([]string{"drover-keeper"}, reexec.Args(keeperHelper)...),
		Env:         []string{"GOMAXPROCS=1"},
		Dir:         "/",
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // out of reach of the terminal's Ctrl-C
	}
	for _, ours := range []*net.Conn{&p.control, &p.Stdin, &p.Stdout} {
		conn, theirs, pairErr := socketPair()
		if pairErr != nil {
			return nil, pairErr
		}
		defer func() {
			if err != nil {
				conn.Close()
			}
		}()
		defer theirs.Close()
		*ours = conn
		p.keeper.ExtraFiles = append(p.keeper.ExtraFiles, theirs)
	}
	if err := p.keeper.Start(); err != nil {
		return nil, fmt.Errorf("start keeper: %w", err)
	}
	for _, theirs := range p.keeper.ExtraFiles {
		theirs.Close() // so that a dead keeper reads as end of file
	}
	p.reports = json.NewDecoder(p.control)
	var first report
	_ = p.control.SetDeadline(time.Now().Add(time.Minute))
	// JSON would spoil paths and variables that are not UTF-8.
	if err := cmp.Or(gob.NewEncoder(p.control).Encode(command), p.reports.Decode(&first)); err != nil {
		first.Error = "its keeper did not answer: " + err.Error()
	}
	_ = p.control.SetDeadline(time.Time{})
	if first.Error != "" {
		p.Kill()
		p.Wait()
		if first.PID < 0 {
			return nil, fmt.Errorf("%w: %s", ErrExec, first.Error)
		}
		return nil, fmt.Errorf("start %s: %s", command.Path, first.Error)
	}
	p.PID = first.PID
	return p, nil
}

// Kill ends the whole tree. It does not block.
func (p *Process) Kill() {
	p.kill.Do(func() {
		_ = p.control.(*net.UnixConn).CloseWrite()
		_ = p.control.SetReadDeadline(time.Now().Add(keeperPatience))
	})
}

// reaping bounds the threads that block in wait4.
var reaping = make(chan struct{}, 4)

// Wait returns once the process and all its descendants are gone. It waits in
// the network poller, so it holds no thread. Call it once.
func (p *Process) Wait() Exit {
	var last report
	err := p.reports.Decode(&last)
	p.control.Close()
	reaping <- struct{}{}
	defer func() { <-reaping }()
	_ = p.keeper.Process.Kill() // it has nothing left to do, or is stuck
	_ = p.keeper.Wait()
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
