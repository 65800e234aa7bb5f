//go:build linux

package supervisor

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

const hostVariable = "SUPERVISOR_TEST_HOST"

func TestMain(m *testing.M) {
	if mark := os.Getenv(hostVariable); mark != "" {
		host(mark)
		return
	}
	_ = flag.Set("rapid.seed", "1") // the command line can choose another
	_ = flag.Set("rapid.nofailfile", "true")
	goleak.VerifyTestMain(m)
}

// family prints the IDs of three descendants: one in a new session, one
// without the mark, and one whose parent has gone.
const family = `setsid sh -c 'echo $$; exec sleep 600' &
env -i sh -c 'echo $$; exec sleep 600' &
(setsid sh -c 'echo $$; exec sleep 600' &)
wait`

// host runs a family until it is killed.
func host(mark string) {
	command := script(family)
	command.Mark = mark
	if p, err := Start(command); err == nil {
		fmt.Printf("%d\n%d\n", p.keeper.Pid, p.PID)
		_, _ = io.Copy(os.Stdout, p.Stdout)
		p.Wait()
	}
}

func script(text string) Command {
	return Command{Path: "/bin/sh", Args: []string{"-c", text}, Env: []string{"PATH=/usr/bin:/bin"}, Mark: rand.Text()}
}

func start(t *testing.T, command Command) *Process {
	p, err := Start(command)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Kill()
		p.Stdin.Close()
		p.Stdout.Close()
	})
	return p
}

func readPIDs(t *testing.T, from io.Reader, n int) (pids []int) {
	for lines := bufio.NewScanner(from); len(pids) < n; {
		require.True(t, lines.Scan())
		pid, err := strconv.Atoi(lines.Text())
		require.NoError(t, err)
		require.True(t, alive(pid))
		pids = append(pids, pid)
	}
	return pids
}

// alive does not count a zombie, which is for init to reap.
func alive(pid int) bool {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return err == nil && !bytes.Contains(stat, []byte(") Z "))
}

func awaitGone(t *testing.T, pids []int) {
	require.Eventually(t, func() bool { return !slices.ContainsFunc(pids, alive) }, 30*time.Second, time.Millisecond)
}

func TestProgramGetsExactlyWhatItIsGiven(t *testing.T) {
	t.Setenv("HOST_SECRET", "leaked")
	inheritable, err := unix.FcntlInt(os.Stdin.Fd(), unix.F_DUPFD, 100)
	require.NoError(t, err)
	defer unix.Close(inheritable)
	command := script(`read line; printf '%s|' "$line" "$0" "$LATIN" "$HOST_SECRET" "$DROVER_TREE"; ls /proc/$$/fd; pwd`)
	command.Args, command.Env = append(command.Args, "\xe9"), append(command.Env, "LATIN=caf\xe9", markVariable+"=forged")
	command.Dir = filepath.Join(t.TempDir(), "\xff")
	require.NoError(t, os.Mkdir(command.Dir, 0o700))
	p := start(t, command)
	fmt.Fprintln(p.Stdin, "hello")
	out, err := io.ReadAll(p.Stdout)
	require.NoError(t, err)
	assert.Equal(t, "hello|\xe9|caf\xe9||"+command.Mark+"|0\n1\n2\n"+command.Dir+"\n", string(out))
	assert.Equal(t, Exit{Status: "exit status 0"}, p.Wait())
}

func TestExitHasTheEndOfAFloodedStderr(t *testing.T) {
	exit := start(t, script(`head -c 10485760 /dev/zero >&2; echo last words >&2; exit 3`)).Wait()
	assert.Equal(t, Exit{Code: 3, Status: "exit status 3", Tail: string(make([]byte, 8<<10-11)) + "last words\n"}, exit)
}

func TestWholeTreeEnds(t *testing.T) {
	for name, end := range map[string]func(*Process) error{
		"on request":           func(p *Process) error { p.Kill(); return nil },
		"when its root dies":   func(p *Process) error { return syscall.Kill(p.PID, syscall.SIGKILL) },
		"when it is suspended": func(p *Process) error { defer p.Kill(); return syscall.Kill(-p.PID, syscall.SIGSTOP) },
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, script(family))
			pids := append(readPIDs(t, p.Stdout, 3), p.PID, p.keeper.Pid)
			require.NoError(t, end(p))
			assert.Equal(t, Exit{Code: -1, Status: "signal: killed"}, p.Wait())
			assert.False(t, slices.ContainsFunc(pids, alive))
			_, err := io.ReadAll(p.Stdout)
			require.NoError(t, err, "nothing holds stdout")
		})
	}
}

func TestTreeEndsWithItsHost(t *testing.T) {
	cmd := exec.Command(os.Args[0])
	cmd.Env = []string{hostVariable + "=" + rand.Text()}
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	pids := readPIDs(t, out, 5)
	require.NoError(t, cmd.Process.Kill())
	require.Error(t, cmd.Wait())
	awaitGone(t, pids)
}

func TestTreeOfAKilledKeeperIsSwept(t *testing.T) {
	bystander, command := start(t, script("read line")), script(family)
	command.Mark = ""
	p := start(t, command)
	pids := append(readPIDs(t, p.Stdout, 3), p.PID)
	require.NoError(t, p.keeper.Kill())
	assert.Equal(t, Exit{Code: -1, Status: "its keeper died"}, p.Wait())
	awaitGone(t, pids)

	assert.Equal(t, []int{bystander.PID}, Marked(func(mark string) bool { return mark == bystander.mark }))
	fmt.Fprintln(bystander.Stdin)
	assert.Zero(t, bystander.Wait().Code)
}

func TestErrExecBlamesOnlyTheProgram(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/plain", nil, 0o600))
	require.NoError(t, os.WriteFile(dir+"/garbage", []byte("\x00\x01"), 0o700))
	for _, name := range []string{"absent", "plain", "garbage", "plain/below", "."} {
		_, err := Start(Command{Path: dir + "/" + name})
		require.ErrorIs(t, err, ErrExec, name)
		assert.ErrorContains(t, err, dir)
	}
	for _, name := range []string{"absent", "plain"} {
		_, err := Start(Command{Path: "/bin/sh", Dir: dir + "/" + name})
		require.ErrorContains(t, err, name)
		assert.NotErrorIs(t, err, ErrExec)
	}
}

func TestRunCapturesBothStreams(t *testing.T) {
	command := script(`cat; echo lost; echo out; echo err >&2; sleep 600 & exit 2`)
	command.TailBytes = 8
	exit, err := Run(t.Context(), command)
	require.NoError(t, err)
	assert.Equal(t, Exit{Code: 2, Status: "exit status 2", Tail: "out\nerr\n"}, exit)
	assert.Empty(t, Marked(func(mark string) bool { return mark == command.Mark }))
}

func TestRunEndsWithItsContext(t *testing.T) {
	why, command := errors.New("enough"), script(`echo begun; : >begun; sleep 600`)
	command.Dir = t.TempDir()
	ctx, cancel := context.WithCancelCause(t.Context())
	go func() {
		defer cancel(why)
		assert.Eventually(t, func() bool { return os.Remove(command.Dir+"/begun") == nil }, 30*time.Second, time.Millisecond)
	}()
	exit, err := Run(ctx, command)
	require.ErrorIs(t, err, why)
	assert.Equal(t, "begun\n", exit.Tail)

	exit, err = Run(ctx, command)
	require.ErrorIs(t, err, why)
	assert.Zero(t, exit, "a context that is done starts nothing")
}
