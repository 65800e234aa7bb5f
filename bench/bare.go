package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
)

// bare is a CLI on plain pipes, with no supervision and no storage.
type bare struct {
	command *exec.Cmd
	in, out *os.File
	lines   *bufio.Scanner
}

// prepareBare readies a home as Drover would, and returns the command.
func prepareBare(cli agent.CLI, home autohand.Home, workspace string) *exec.Cmd {
	spec := agent.Spec{Workspace: workspace, Policy: agent.Policy{AllowSetup: true}}
	prepared := must(home.Prepare(autohand.Launch{CLI: cli, Spec: spec}))
	command := exec.Command(prepared.Path, prepared.Args...)
	command.Env, command.Dir = prepared.Env, prepared.Dir
	return command
}

func startBare(command *exec.Cmd) *bare {
	stdin, in, err := os.Pipe()
	check(err)
	defer stdin.Close()
	out, stdout, err := os.Pipe()
	check(err)
	defer stdout.Close()
	command.Stdin, command.Stdout = stdin, stdout
	check(command.Start())
	c := &bare{command, in, out, bufio.NewScanner(out)}
	c.lines.Buffer(make([]byte, 64<<10), autohand.MaxLine)
	return c
}

func (b *bench) startBare(cli agent.CLI) *bare {
	c := startBare(prepareBare(cli, autohand.Home{Dir: b.folder()}, b.folder()))
	c.readUntil("autohand.agentStart", func([]byte) {})
	return c
}

func (c *bare) call(method string, params map[string]string) {
	check(json.NewEncoder(c.in).Encode(map[string]any{"jsonrpc": "2.0", "id": 1, "method": "autohand." + method, "params": params}))
}

// readUntil gives each line to use, up to one that holds the text near its start.
func (c *bare) readUntil(text string, use func(line []byte)) {
	wanted := []byte(text)
	for c.lines.Scan() {
		line := c.lines.Bytes()
		if bytes.Contains(line[:min(len(line), 80)], wanted) {
			return
		}
		use(line)
	}
	expect(false, "the CLI ended before it wrote %s", text)
}

func (c *bare) kill() {
	check(c.command.Process.Kill())
	_ = c.command.Wait()
	c.in.Close()
	c.out.Close()
}
