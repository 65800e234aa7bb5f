package main

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// terminal is a program on a pseudo-terminal. All that it shows is in stdout.
type terminal struct {
	*process
	keyboard *os.File
}

// startOnTerminal runs fleet.yaml, with some keys already pressed.
func (u user) startOnTerminal(typed string) terminal {
	u.Helper()
	master, device, err := pty.Open()
	require.NoError(u, err)
	defer device.Close()
	require.NoError(u, pty.Setsize(master, &pty.Winsize{Rows: 24, Cols: 100}))
	_, err = master.WriteString(typed)
	require.NoError(u, err)
	p := u.command("run", "--simulate", "--data", "data", "fleet.yaml")
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr = device, device, device, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	require.NoError(u, p.Start())
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&p.stdout, master) // it ends with an error once the program has
	}()
	u.Cleanup(func() {
		<-copied
		master.Close()
	})
	return terminal{p, master}
}

func (term terminal) press(keys string) {
	_, err := term.keyboard.WriteString(keys)
	require.NoError(term.t, err)
}

func (term terminal) answer(question string, count int, keys string) {
	term.t.Helper()
	term.stdout.await(term.t, question, count)
	term.press(keys)
}

func TestProgressAndCtrlCOnATerminal(t *testing.T) {
	u := newUser(t)
	u.write("fleet.yaml", "tasks: [{id: quick, prompt: Work}, {id: stuck, prompt: Work, simulate: [hold]}]")
	term := u.startOnTerminal("")
	term.stdout.await(t, "stuck  working\r\n██████████░░░░░░░░░░ 1 of 2 finished, 1 running (simulated); about ", 1)
	term.stdout.await(t, " left; 1 completed\r\n"+wrapOn+"\r\x1b[2A\x1b[J", 1)
	term.press("\x03")
	term.exits(1)
	term.stdout.await(t, "1 completed, 1 cancelled", 1)
}

func TestQuestionsOnATerminal(t *testing.T) {
	u := newUser(t)
	u.write("fleet.yaml", `
defaults: {prompt: Work, workspace: repo}
tasks:
  - id: asks
    simulate: ["run touch denied # \e[8m", run echo x >>twice, run echo x >>twice, run touch once]
  - id: edits
    review_changes: true
    policy: {allow: [write]}
    simulate: ['write new.txt hello\n']`)
	term := u.startOnTerminal("y\ny") // typed ahead, so no answer
	term.answer("Allow?", 1, "\n")
	term.answer("Allow?", 2, "n\n")
	term.answer("Allow?", 3, "a\n")
	term.answer("Allow?", 4, "Yes\n")
	term.answer("Apply?", 1, "y\n")
	term.exits(0)

	for _, shown := range []string{"Task asks", "run_command", `touch denied # \x1b[8m`, "directory  " + u.path("repo"), "no rule allows", "| +hello"} {
		assert.Contains(t, term.stdout.String(), shown)
	}
	assert.NotContains(t, term.stdout.String(), "\x1b[8m")
	assert.Equal(t, []string{u.path("repo/new.txt"), u.path("repo/once"), u.path("repo/twice")}, u.glob("repo/[a-z]*"))
	twice, err := os.ReadFile(u.path("repo/twice"))
	require.NoError(t, err)
	assert.Equal(t, "x\nx\n", string(twice))
}

func TestUnansweredQuestions(t *testing.T) {
	for name, test := range map[string]struct {
		keys, shown string
		status      int
	}{"Ctrl-C": {"\x03", "1 cancelled", 1}, "Ctrl-D": {"\x04", "2 requests denied", 0}} {
		t.Run(name, func(t *testing.T) {
			u := newUser(t)
			u.write("fleet.yaml", "tasks: [{id: a, prompt: Work, workspace: repo, simulate: [run touch a, run touch b]}]")
			term := u.startOnTerminal("")
			term.answer("Allow?", 1, test.keys)
			term.exits(test.status)
			term.stdout.await(t, test.shown, 1)
			assert.Empty(t, u.glob("repo/[ab]"))
		})
	}
}
