package runtime_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

// limitedChild is set in the process that a test runs again in, where it may not
// mount. Set it to try that way anyhow, one test at a time.
const limitedChild = "DROVER_TEST_FILE_LIMIT"

// smallDisk is a folder that can be made to run out of space.
type smallDisk struct {
	dir        string
	fill, free func()
}

// onSmallDisk runs a test on a tmpfs, or else in a process whose files can be
// kept from growing.
func onSmallDisk(t *testing.T, test func(smallDisk)) {
	dir := Must(filepath.EvalSymlinks(t.TempDir()))
	if os.Getenv(limitedChild) != "" {
		var usual syscall.Rlimit
		require.NoError(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
		limit := func(bytes uint64) func() {
			return func() { Must(0, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: bytes, Max: usual.Max})) }
		}
		defer limit(usual.Cur)()
		test(smallDisk{dir, limit(0), limit(usual.Cur)})
		return
	}
	t.Parallel()
	if syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=512m,mode=700") != nil {
		child := exec.CommandContext(t.Context(), Must(os.Executable()), "-test.v", "-test.run=^"+strings.ReplaceAll(regexp.QuoteMeta(t.Name()), "/", "$/^")+"$")
		child.Env = append(os.Environ(), limitedChild+"=1")
		output, err := child.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS: "+t.Name())
		return
	}
	t.Cleanup(func() { require.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	ballast := filepath.Join(dir, "ballast")
	leave := func(bytes uint64) {
		var disk syscall.Statfs_t
		require.NoError(t, syscall.Statfs(dir, &disk))
		require.NoError(t, syscall.Mount("tmpfs", dir, "tmpfs", syscall.MS_REMOUNT, fmt.Sprint("size=", (disk.Blocks-disk.Bfree)*uint64(disk.Bsize)+bytes)))
	}
	fill := func() {
		leave(1 << 20)
		require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 2<<20), 0o600), syscall.ENOSPC)
	}
	test(smallDisk{dir, fill, func() { leave(64 << 20) }})
}

func (d smallDisk) holdsData(c *runtime.Config) { c.Dir = filepath.Join(d.dir, "data") }

func TestAFullDiskHoldsWorkUntilThereIsSpace(t *testing.T) {
	for name, grace := range map[string]time.Duration{"piped": 0, "kept": time.Minute} {
		t.Run(name, func(t *testing.T) {
			onSmallDisk(t, func(disk smallDisk) { holdsWork(t, Simulated(t, disk.holdsData, keptFor(grace)), disk) })
		})
	}
}

func holdsWork(t *testing.T, r *Rig, disk smallDisk) {
	// The workspaces have space, so a tool that was wrongly allowed would show.
	free, asking := r.Agent(agent.Spec{Workspace: r.Folder(), Policy: Unrestricted}), r.Agent(agent.Spec{Workspace: r.Folder()})
	freeTurn := free.Begin("Go on.", "run mkdir began; until [ -e gate ]; do sleep 0.01; done", "run echo once >> log", "say finished")
	askingTurn := asking.Begin("Go on.", "run echo once >> log", "say finished")
	approval, workspace := asking.Pending(), free.Info().Workspace
	r.Until("the tool runs", func() bool { _, err := os.Stat(workspace + "/began"); return err == nil })
	Nth[agent.ToolStarted](free, 1) // so that the first commit to fail is the prompt's

	// The store has free pages of its own, so it takes a large prompt to need more.
	disk.fill()
	acknowledged := make(chan error, 1)
	go func() {
		_, err := asking.Session().Prompt(r.Ctx, strings.Repeat("large ", 100_000)+agenttest.Script("say held"))
		acknowledged <- err
	}()
	r.Until("commits fail", func() bool { return errors.Is(r.Err(), agent.ErrStorage) })
	integrity := Must(r.Verify(r.Ctx))
	assert.Empty(t, integrity.Problems)
	assert.NotEmpty(t, integrity.Unchecked)
	latest, asked := Must(r.Latest(r.Ctx)), len(r.Model.Requests())
	require.NoError(t, os.Mkdir(workspace+"/gate", 0o700))
	r.Until("the model is asked for the next tool", func() bool { return len(r.Model.Requests()) > asked })
	_, decideErr := r.Approvals().Decide(r.Ctx, approval.ID, agent.Decision{Action: agent.Allow})
	_, promptErr := free.Session().Prompt(r.Ctx, "Refused.")
	_, backupErr := r.Backup(r.Ctx, io.Discard)
	for _, err := range []error{decideErr, promptErr, backupErr} {
		assert.ErrorIs(t, err, agent.ErrStorage)
	}
	assert.Empty(t, acknowledged)
	assert.Equal(t, latest, Must(r.Latest(r.Ctx)))
	assert.Empty(t, free.File("log")+asking.File("log"))

	disk.free()
	require.NoError(t, <-acknowledged)
	assert.Equal(t, approval.ID, asking.Decide(agent.Decision{Action: agent.Allow}).ID)
	assert.Equal(t, []string{"finished", "finished", "held"},
		[]string{free.Finish(freeTurn).Output, asking.Finish(askingTurn).Output, asking.Finish(askingTurn + 1).Output})
	assert.Equal(t, "once\nonce\n", free.File("log")+asking.File("log"))
	assert.Len(t, All[agent.TurnFinished](free), 1)
	assert.Empty(t, Must(r.Verify(r.Ctx)).Problems)
}

func TestCompactionOnAFullDiskLeavesTheStoreAsItWas(t *testing.T) {
	onSmallDisk(t, func(disk smallDisk) {
		r := Simulated(t, disk.holdsData)
		Must(r.Create(r.Ctx, agent.Spec{}))
		require.NoError(t, r.Close())
		before := Read(r.Config.Dir, "drover.db")
		disk.fill()
		_, _, err := runtime.Compact(r.Ctx, r.Config.Dir)
		disk.free()
		require.ErrorIs(t, err, agent.ErrStorage)
		assert.True(t, before == Read(r.Config.Dir, "drover.db"))
		assert.Empty(t, Must(filepath.Glob(r.Config.Dir+"/.*")))
	})
}

func TestARestartOnAFullDiskWaitsForSpace(t *testing.T) {
	onSmallDisk(t, func(disk smallDisk) {
		if os.Getenv(limitedChild) != "" {
			t.Log("a limit on files does not show as a full disk")
			return
		}
		r := Simulated(t, disk.holdsData)
		a, other := r.Agent(agent.Spec{Recovery: agent.Recovery{MaxRestarts: 1}}), r.Agent(agent.Spec{})
		a.Run("say before")
		other.Run("flood 1000 1000")
		require.NoError(t, other.Session().Discard(r.Ctx)) // which leaves the store pages to go on with
		disk.fill()
		a.Kill()
		assert.Never(t, func() bool { return a.Info().State == agent.StateParked }, 500*time.Millisecond, 10*time.Millisecond)
		disk.free()
		assert.Equal(t, "after", a.Run("say after"))
	})
}
