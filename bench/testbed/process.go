// Package testbed runs a cluster on loopback for Drover's tests and benchmarks: a
// real etcd, SeaweedFS as its S3 server, and nodes that are processes of orchestrator.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

// ErrNotInstalled means that a program is not on PATH.
var ErrNotInstalled = errors.New("is not installed")

// Process is a program that writes to a log, and can be started again.
type Process struct {
	Log string

	path      string
	args, env []string
	// ready is a URL that answers once it is up.
	ready  string
	cmd    *exec.Cmd
	exited chan struct{}
}

func find(program, where string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("%s %w; it is in %s", program, ErrNotInstalled, where)
	}
	return path, nil
}

// Start returns once the program answers.
func (p *Process) Start(ctx context.Context) error {
	log, err := os.OpenFile(p.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd, exited := exec.Command(p.path, p.args...), make(chan struct{})
	cmd.Env, cmd.Stdout, cmd.Stderr = p.env, log, log
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.exited = cmd, exited
	go func() { _ = cmd.Wait(); close(exited) }()
	return Await(ctx, p.path+" answers", func() (bool, error) {
		select {
		case <-exited:
			text, _ := os.ReadFile(p.Log)
			return false, fmt.Errorf("it has exited: %s", text[max(0, len(text)-2000):])
		default:
			return answers(ctx, http.MethodGet, p.ready), nil
		}
	})
}

// Signal sends one, without waiting.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// End sends a signal, and waits for the exit. It reports whether that was a clean one.
func (p *Process) End(signal syscall.Signal) bool {
	if p.cmd == nil {
		return true
	}
	p.Signal(signal)
	<-p.exited
	return p.cmd.ProcessState.Success()
}

var probe = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Second}

func answers(ctx context.Context, method, url string) bool {
	request, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		return false
	}
	response, err := probe.Do(request)
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode < http.StatusMultipleChoices
}

// Await polls a condition that nothing announces.
func Await(ctx context.Context, what string, holds func() (bool, error)) error {
	for poll := time.Tick(10 * time.Millisecond); ; <-poll {
		done, err := holds()
		if done && err == nil {
			return nil
		}
		if err := errors.Join(err, ctx.Err()); err != nil {
			return fmt.Errorf("waiting until %s: %w", what, err)
		}
	}
}

var given sync.Map

// FreePort returns one from below the range that the kernel hands out, so that it
// stays free while its program restarts.
func FreePort() string {
	for {
		port := fmt.Sprint(12000 + rand.N(20000))
		if _, taken := given.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			listener.Close()
			return port
		}
	}
}
