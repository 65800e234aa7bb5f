//go:build linux

package supervisor

import (
	"bufio"
	"encoding/gob"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/reexec"
)

func keptScript(t *testing.T, text string) Command {
	command := script(text)
	command.Keep = &Keep{Dir: filepath.Join(t.TempDir(), "keeper"), Grace: time.Minute}
	t.Cleanup(func() { Dismiss(command.Keep.Dir) })
	return command
}

// The next host may have swept the keepers' folders before this one was made.
func TestKeeperStartsNothingForAHostThatHasDied(t *testing.T) {
	ran := filepath.Join(t.TempDir(), "ran")
	command := keptScript(t, "touch "+ran)
	command.Keep.Grace = time.Second
	var control, in, out net.Conn
	theirs, err := pairs(&control, &in, &out)
	require.NoError(t, err)
	defer closeAll(theirs)
	require.NoError(t, gob.NewEncoder(control).Encode(command))
	for _, conn := range []net.Conn{control, in, out} {
		require.NoError(t, conn.(*net.UnixConn).CloseRead()) // even if a fork holds a copy
		conn.Close()
	}
	keeper := exec.CommandContext(t.Context(), selfPath(), reexec.Args(keeperHelper)...)
	keeper.ExtraFiles = theirs
	assert.EqualError(t, keeper.Run(), "exit status 1")
	assert.NoFileExists(t, ran)
}

func TestCommandThatWasCutShortIsDroppedWhole(t *testing.T) {
	command := keptScript(t, "cat")
	first, err := Start(command)
	require.NoError(t, err)
	require.NoError(t, framed{first.in}.WriteNumbered(1, []byte("one\n")))
	_, err = first.in.Write([]byte("\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x04tw"))
	require.NoError(t, err)
	first.Leave()
	first.Wait()

	second, err := Adopt(command.Keep.Dir, command.Mark, 0)
	require.NoError(t, err)
	defer second.Release()
	assert.EqualValues(t, 1, second.Received)
	require.NoError(t, framed{second.in}.WriteNumbered(2, []byte("two\n")))
	require.NoError(t, second.Stdin.Close())
	output, err := io.ReadAll(second.Stdout)
	require.NoError(t, err)
	assert.Equal(t, "one\ntwo\n", string(output))
	assert.Zero(t, second.Wait().Code)
}

func TestAdoptionCommitsTheOutputBeforeIt(t *testing.T) {
	command := keptScript(t, "echo one; cat")
	p, err := Start(command)
	require.NoError(t, err)
	_, err = io.ReadFull(p.Stdout, make([]byte, 4))
	require.NoError(t, err)
	p.Leave()
	p, err = Adopt(command.Keep.Dir, command.Mark, 4)
	require.NoError(t, err)
	p.Leave()
	_, err = Adopt(command.Keep.Dir, command.Mark, 0)
	assert.Error(t, err, "a journal that ends earlier is from another history")
}

func TestFullSpoolWaitsForACommitOrForTheProgramsEnd(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), spoolFile))
	require.NoError(t, err)
	defer file.Close()
	s := newSpool(file, 3)
	go s.fill(io.MultiReader(strings.NewReader("one\n"), strings.NewReader("two\n"), strings.NewReader("three\n")))
	output := bufio.NewReader(s.follow(t.Context(), 0))
	for _, step := range []struct {
		line string
		size int64
		then func()
	}{{"one\n", 4, func() { s.commit(4) }}, {"two\n", 8, s.drain}} {
		line, err := output.ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, step.line, line)
		s.update(func() { assert.Equal(t, step.size, s.size) })
		step.then()
	}
	rest, err := io.ReadAll(output)
	require.NoError(t, err)
	assert.Equal(t, "three\n", string(rest))
}
