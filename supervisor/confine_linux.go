package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync"
	"time"

	"github.com/landlock-lsm/go-landlock/landlock"
	ll "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

const (
	// oldestLandlock is the first version that governs truncation: Linux 6.2.
	oldestLandlock = 3

	readFile  = ll.AccessFSExecute | ll.AccessFSReadFile
	writeFile = readFile | ll.AccessFSWriteFile | ll.AccessFSTruncate
	readDir   = readFile | ll.AccessFSReadDir
	writeDir  = writeFile | readDir | ll.AccessFSRemoveDir | ll.AccessFSRemoveFile | ll.AccessFSMakeDir | ll.AccessFSMakeReg |
		ll.AccessFSMakeSock | ll.AccessFSMakeFifo | ll.AccessFSMakeSym | ll.AccessFSRefer | ll.AccessFSResolveUnix
	governed = writeDir | ll.AccessFSMakeChar | ll.AccessFSMakeBlock
)

// CanConfine returns why this kernel cannot confine a process, if it cannot.
var CanConfine = sync.OnceValue(func() error {
	if version, err := ll.LandlockGetABIVersion(); err != nil || version < oldestLandlock {
		return errors.New("confinement needs Linux 6.2 or later with Landlock enabled")
	}
	return nil
})

// ruleset returns a Landlock ruleset, which takes what the kernel offers beyond
// the oldest version: signals and Unix sockets kept within the tree.
func (c Confinement) ruleset() (*os.File, error) {
	if err := CanConfine(); err != nil {
		return nil, err
	}
	var rules []landlock.Rule
	grant := func(path string, file, dir landlock.AccessFSSet) {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			rules = append(rules, landlock.PathAccess(dir, path).IgnoreIfMissing())
		} else if err == nil {
			rules = append(rules, landlock.PathAccess(file, path).IgnoreIfMissing())
		}
	}
	for _, path := range c.readable() {
		grant(path, readFile, readDir)
	}
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/tty"} {
		grant(path, writeFile, 0)
	}
	for _, path := range []string{"/run/systemd/resolve", "/run/nscd"} {
		grant(path, 0, ll.AccessFSResolveUnix)
	}
	for _, path := range c.Write {
		fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
		if errors.Is(err, unix.ENOENT) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("confine to %s: %w", path, err)
		}
		defer unix.Close(fd)
		grant("/proc/self/fd/"+strconv.Itoa(fd), writeFile, writeDir)
	}
	config := landlock.Config{HandledAccessFS: governed, Scoped: ll.ScopeAbstractUnixSocket | ll.ScopeSignal}
	fd, _, err := config.BestEffort().NewRulesetFD(rules...)
	if err != nil || fd < 0 {
		return nil, fmt.Errorf("make the Landlock rules: %w", err)
	}
	return os.NewFile(uintptr(fd), "ruleset"), nil
}

// restrictThread confines the calling thread for good, and all that it starts.
func restrictThread(ruleset int) error {
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	// Root keeps only the powers over files, which Landlock bounds.
	const overFiles = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER | 1<<unix.CAP_FSETID
	header, powers := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
	if err := unix.Capget(&header, &powers[0]); err != nil {
		return err
	}
	powers = [2]unix.CapUserData{{Effective: powers[0].Effective & overFiles, Permitted: powers[0].Permitted & overFiles}}
	return errors.Join(unix.Capset(&header, &powers[0]), ll.LandlockRestrictSelf(ruleset, 0))
}

// Do runs work on a thread of its own that is confined, as is what it starts.
// It is for the host's own code, on paths that it does not trust.
func (c Confinement) Do(work func() error) error {
	ruleset, err := c.ruleset()
	if err != nil {
		return err
	}
	defer ruleset.Close()
	done := make(chan error)
	var attempt func()
	attempt = func() {
		if runtime.LockOSThread(); unix.Gettid() == os.Getpid() {
			// The main thread would not end with this goroutine, so keep it out of the way.
			defer runtime.UnlockOSThread()
			over := make(chan struct{})
			go func() { defer close(over); attempt() }()
			<-over
			return
		}
		err := restrictThread(int(ruleset.Fd()))
		if err == nil {
			err = work()
		}
		done <- err
	}
	go attempt()
	return <-done
}

// startConfined starts a program from a confined thread, which then ends. Until it
// has, the program could trace it, and through it the keeper.
func startConfined(c Confinement, argv []string, attributes *os.ProcAttr) (program *os.Process, err error) {
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return nil, err
	}
	thread := 0
	attributes.Sys.Pdeathsig = 0 // it would fire with the thread; the host sweeps after a killed keeper
	err = c.Do(func() (err error) {
		thread = unix.Gettid()
		program, err = os.StartProcess(argv[0], argv, attributes)
		return err
	})
	go func() {
		for thread != 0 && unix.Tgkill(os.Getpid(), thread, 0) == nil {
			time.Sleep(time.Millisecond)
		}
		_ = unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)
	}()
	return program, err
}
