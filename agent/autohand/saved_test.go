package autohand

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
)

const (
	userLine      = `{"role":"user","content":"é"}` + "\n"
	assistantLine = `{"role":"assistant"}` + "\n"
)

func TestRepairDropsOnlyACutLastLine(t *testing.T) {
	const whole = assistantLine + userLine
	for cut := range len(whole) + 1 {
		home := Home{Dir: t.TempDir()}
		path := writeFile(t, home.path(conversationFile(savedID)), whole[:cut])
		repaired, err := home.Repair(savedID)
		require.NoError(t, err)
		// A line that lacks only its end is whole.
		want := whole[:strings.LastIndexByte(whole[:min(cut+1, len(whole))], '\n')+1]
		require.Equal(t, want, readFile(t, path))
		if len(want) >= cut {
			require.Nil(t, repaired)
			continue
		}
		require.Equal(t, cut-len(want), repaired.DroppedBytes)
		require.Equal(t, whole[:cut], readFile(t, repaired.Backup))
	}
}

func TestRepairTouchesNothingButARegularFileInTheHome(t *testing.T) {
	home, outside := Home{Dir: t.TempDir()}, writeFile(t, t.TempDir()+"/file", "not JSON")
	repaired, err := home.Repair(savedID)
	require.NoError(t, err)
	assert.Nil(t, repaired)
	path := writeFile(t, home.path(conversationFile(savedID)), "")
	for _, plant := range []func() error{func() error { return os.Symlink(outside, path) }, func() error { return syscall.Mkfifo(path, 0o600) }} {
		require.NoError(t, os.Remove(path))
		require.NoError(t, plant())
		_, err := home.Repair(savedID)
		require.ErrorIs(t, err, agent.ErrAttach)
	}
	assert.Equal(t, "not JSON", readFile(t, outside))
}

func TestProgressAndHeldPrompt(t *testing.T) {
	home := Home{Dir: t.TempDir()}
	writeFile(t, home.path(conversationFile(savedID)), assistantLine+userLine+assistantLine)
	writeFile(t, home.path(metadataFile(savedID)), `{"messageCount":3,"usage":{"promptTokens":5,"completionTokens":2,"totalTokens":7}}`)
	progress, err := home.Progress(savedID)
	require.NoError(t, err)
	assert.Equal(t, agent.Progress{Messages: 3, Tokens: agent.Tokens{Input: 5, Output: 2, Total: 7}}, progress)
	for after, want := range []bool{true, true, false, false} {
		held, err := home.HoldsPromptAfter(savedID, after)
		require.NoError(t, err)
		assert.Equal(t, want, held, after)
	}
}

func TestFreshSessionIsKeptAndEmptyOnesAreDropped(t *testing.T) {
	home, empty, used := Home{Dir: t.TempDir()}, "e"+savedID[1:], "f"+savedID[1:]
	for _, name := range []string{metadataFile(savedID), metadataFile(empty), conversationFile(used), activeDir + "/" + savedID + ".json"} {
		writeFile(t, home.path(name), "{}")
	}
	id, err := home.FreshSavedID()
	require.NoError(t, err)
	require.NoError(t, home.DropEmpty(id))
	assert.ElementsMatch(t, []string{savedID, used}, entries(os.OpenFile, home.path(sessionsDir)))

	writeFile(t, home.path(activeDir+"/"+used+".json"), "{}")
	_, err = home.FreshSavedID()
	assert.ErrorIs(t, err, agent.ErrAttach, "it never guesses")
}

func TestProgressLeavesOutAMessageThatWasNeverWritten(t *testing.T) {
	home, id := Home{Dir: t.TempDir()}, NewSavedID()
	writeFile(t, home.path(metadataFile(id)), `{"messageCount": 3}`)
	writeFile(t, home.path(conversationFile(id)), "{}\n{}\n")
	progress, err := home.Progress(id)
	require.NoError(t, err)
	require.Equal(t, 2, progress.Messages)
}
