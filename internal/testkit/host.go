package testkit

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/reexec"
	"github.com/drover-runtime/drover/runtime"
)

const hostHelper = "test-host"

func init() { reexec.Handle(hostHelper, host) }

type hostOrders struct {
	Dir, Session, Prompt string
	CLI                  agent.CLI
	KeepFor              time.Duration
}

// host prompts a session, and prints the kinds of the turn's events.
func host([]string) int {
	var orders hostOrders
	Must(0, gob.NewDecoder(os.Stdin).Decode(&orders))
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	rt := Must(runtime.Open(ctx, runtime.Config{Dir: orders.Dir, CLI: orders.CLI, KeepFor: orders.KeepFor}))
	for event, err := range Must(Must(rt.Get(ctx, orders.Session)).Prompt(ctx, orders.Prompt)).Events(ctx) {
		fmt.Println(Must(event, err).Kind)
	}
	<-ctx.Done()
	return 1
}

// PromptElsewhere closes the rig's runtime, and has another process open the
// directory and send a prompt. It returns once the turn has had an event of the
// given kind, with a function that ends that process by SIGKILL.
func (a *Agent) PromptElsewhere(prompt string, until agent.Kind) (kill func()) {
	r := a.rig
	r.T.Helper()
	require.NoError(r.T, r.Close())
	var orders bytes.Buffer
	require.NoError(r.T, gob.NewEncoder(&orders).Encode(hostOrders{r.Config.Dir, a.ID, prompt, r.Config.CLI, r.Config.KeepFor}))
	command := exec.Command(Must(os.Executable()), reexec.Args(hostHelper)...)
	command.Stdin, command.Stderr = &orders, os.Stderr
	kinds := bufio.NewScanner(Must(command.StdoutPipe()))
	require.NoError(r.T, command.Start())
	kill = sync.OnceFunc(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	r.T.Cleanup(kill)
	for kinds.Text() != string(until) {
		require.True(r.T, kinds.Scan(), "the other host ended before %s", until)
	}
	return kill
}
