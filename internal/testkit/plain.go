package testkit

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent/autohand"
)

// Plain is a CLI that Drover has nothing to do with, as a person would run it.
type Plain struct {
	rig   *Rig
	in    io.Writer
	lines *bufio.Scanner
}

// Plain starts the rig's CLI on an Autohand home.
func (r *Rig) Plain(home string) *Plain {
	cli := r.Config.CLI
	Write(home, "config.json", string(cli.ConfigJSON))
	command := exec.Command(cli.Path, append(cli.Args, "--mode", "rpc", "--path", r.Folder())...)
	command.Dir, command.Env = r.Folder(), append(autohand.Environ(autohand.Environment(cli)), "HOME="+r.Folder(), "AUTOHAND_HOME="+home)
	p := &Plain{r, Must(command.StdinPipe()), bufio.NewScanner(Must(command.StdoutPipe()))}
	require.NoError(r.T, command.Start())
	r.T.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	p.until("autohand.agentStart")
	return p
}

func (p *Plain) until(text string) string {
	for !strings.Contains(p.lines.Text(), text) {
		require.True(p.rig.T, p.lines.Scan(), "the CLI ended before it wrote %s", text)
	}
	return p.lines.Text()
}

// Call returns the line that answers a request.
func (p *Plain) Call(method, params string) string {
	Must(fmt.Fprintf(p.in, `{"jsonrpc": "2.0", "id": %q, "method": "autohand.%[1]s", "params": %s}`+"\n", method, params))
	return p.until(fmt.Sprintf(`"id":%q`, method))
}
