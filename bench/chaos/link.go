package main

import (
	"context"
	"errors"
	"fmt"
	"net/rpc"
	"net/rpc/jsonrpc"
	"os"
	"os/exec"
	"sync/atomic"
	"syscall"
)

// hostProcess is one life of the host.
type hostProcess struct {
	command *exec.Cmd
	client  *rpc.Client
	// doomed is set before the driver ends it, and replaced is closed once it has a successor.
	doomed   atomic.Bool
	replaced chan struct{}
	// exited is closed once exit is set.
	exited chan struct{}
	exit   error
}

// link reaches whichever host is alive.
type link struct {
	program, root string
	flaw          defect
	current       atomic.Pointer[hostProcess]
}

// start runs the next host, which is to die at a failpoint, if one is given.
func (l *link) start(failpoint string) error {
	command := exec.Command(l.program, hostArgument, l.root, string(l.flaw))
	command.Dir, command.Stderr, command.Env = l.root, os.Stderr, append(os.Environ(), "DROVER_FAILPOINT="+failpoint)
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the driver
	in, inErr := command.StdinPipe()
	out, outErr := command.StdoutPipe()
	if err := errors.Join(inErr, outErr, command.Start()); err != nil {
		return err
	}
	next := &hostProcess{command: command, client: jsonrpc.NewClient(pipes{out, in}), replaced: make(chan struct{}), exited: make(chan struct{})}
	next.doomed.Store(failpoint != "")
	go func() {
		defer close(next.exited)
		next.exit = command.Wait()
	}()
	if old := l.current.Swap(next); old != nil {
		close(old.replaced)
	}
	return nil
}

func (l *link) kill() {
	host := l.current.Load()
	host.doomed.Store(true)
	_ = host.command.Process.Kill()
	<-host.exited
	_ = host.client.Close()
}

// stop has the host close its runtime and exit.
func (l *link) stop() error {
	host := l.current.Load()
	err := host.client.Close()
	<-host.exited
	return errors.Join(err, host.exit)
}

// killed reports whether the host has died by SIGKILL.
func (l *link) killed() bool {
	host := l.current.Load()
	select {
	case <-host.exited:
		return host.command.ProcessState.Sys().(syscall.WaitStatus).Signal() == syscall.SIGKILL
	default:
		return false
	}
}

// call repeats a request until a host answers it, so each must be safe to repeat.
func call[Reply any](ctx context.Context, l *link, method string, request any) (none Reply, err error) {
	for {
		host, reply := l.current.Load(), new(Reply)
		select {
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case answered := <-host.client.Go("Host."+method, request, reply, nil).Done:
			err = answered.Error
		}
		if err == nil {
			return *reply, nil
		}
		if _, refused := errors.AsType[rpc.ServerError](err); refused || !host.doomed.Load() {
			return none, fmt.Errorf("%s %v: %w", method, request, err)
		}
		select {
		case <-host.replaced:
		case <-ctx.Done():
		}
	}
}
