package autohand

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/drover-runtime/drover/agent"
)

const (
	userDir     = "home"
	stateDir    = userDir + "/.autohand"
	sessionsDir = stateDir + "/sessions"
	indexLock   = sessionsDir + "/index.json.lock"
	activeDir   = stateDir + "/active-agents"
	runDir      = "run"
	tempDir     = "tmp"
)

const gitIdentity = "[user]\n\tname = Autohand agent\n\temail = agent@localhost\n"

// Home is the private folder of one session's CLI. The agent can write there,
// so it is only ever opened as an os.Root, which no link can lead out of.
type Home struct{ Dir string }

func (h Home) path(name string) string { return filepath.Join(h.Dir, name) }

func (h Home) with(use func(*os.Root) error) error {
	root, err := os.OpenRoot(h.Dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

// plantable are where an agent could leave something for the next start to run.
var plantable = []string{stateDir + "/extensions", stateDir + "/tools", stateDir + "/.env", userDir + "/.bunfig.toml"}

func removeAll(root *os.Root, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, root.RemoveAll(name))
	}
	return err
}

// ClearLock removes the lock that a killed CLI may have left.
func (h Home) ClearLock() error {
	return h.with(func(root *os.Root) error { return root.RemoveAll(indexLock) })
}

// HasProjectSettings reports whether a folder has anything of the CLI's own.
func HasProjectSettings(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".autohand"))
	return err == nil
}

// HasMoreToLoad reports whether there are skills in the home or files in the
// workspace, which a CLI that was started before them takes in at an attach.
func (h Home) HasMoreToLoad(workspace string) bool {
	files := slices.DeleteFunc(entries(os.OpenFile, workspace), func(name string) bool { return name == ".autohand" })
	return len(files)+len(entries(os.OpenFile, h.path(stateDir+"/skills"))) > 0
}

// reset clears what a dead CLI left behind, and what the agent may have planted
// to run at the next start. Then it writes the given files.
func (h Home) reset(files map[string][]byte) error {
	if err := os.MkdirAll(h.Dir, 0o700); err != nil {
		return fmt.Errorf("make the session's home: %w", err)
	}
	err := h.with(func(root *os.Root) error {
		stale := append([]string{runDir, activeDir, indexLock, sessionsDir + "/index.json"}, plantable...)
		for _, name := range configNames {
			stale = append(stale, stateDir+"/"+name)
		}
		errs := []error{removeAll(root, stale)}
		for _, dir := range []string{runDir, tempDir, stateDir} {
			errs = append(errs, root.MkdirAll(dir, 0o700))
		}
		if _, err := root.Lstat(userDir + "/.gitconfig"); errors.Is(err, fs.ErrNotExist) {
			files[userDir+"/.gitconfig"] = []byte(gitIdentity)
		}
		for name, content := range files {
			errs = append(errs, root.WriteFile(name, content, 0o600))
		}
		return errors.Join(errs...)
	})
	if err != nil {
		return fmt.Errorf("prepare the session's home: %w", err)
	}
	return nil
}

// ForgetConfig removes the config, with its credentials, from the agent's reach.
func (h Home) ForgetConfig() error {
	err := h.with(func(root *os.Root) error { return root.RemoveAll(stateDir + "/config.json") })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// openFile opens a regular file, and does not hang on a FIFO.
func openFile(root *os.Root, name string, flag int) (*os.File, error) {
	file, err := root.OpenFile(name, flag|syscall.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		file.Close()
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	return file, nil
}

// entries lists a folder's names; none if it cannot be read.
func entries(open func(string, int, fs.FileMode) (*os.File, error), dir string) []string {
	file, err := open(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	names, _ := file.Readdirnames(-1)
	return names
}

// CheckTrust refuses files that the CLI would run or read with no request. It
// loads them at a start and at each turn, so check before both, and after
// each tool.
func (h Home) CheckTrust(spec agent.Spec) error {
	if spec.TrustWorkspace {
		return nil
	}
	for _, dir := range []string{filepath.Join(spec.Workspace, ".autohand", "extensions"), h.path(stateDir + "/extensions")} {
		if len(entries(os.OpenFile, dir)) > 0 {
			return agent.Errorf(agent.ErrUntrustedWorkspace,
				"%s holds CLI extensions, whose code would run undecided; remove them, or set trust_workspace", dir)
		}
	}
	for _, name := range []string{"AGENTS.md", "CLAUDE.md", "GEMINI.md", ".autohand"} {
		path := filepath.Join(spec.Workspace, name)
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			continue
		}
		if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(target+"/", spec.Workspace+"/") {
			return agent.Errorf(agent.ErrUntrustedWorkspace,
				"%s links outside the workspace, and the CLI would follow it undecided; remove it, or set trust_workspace", path)
		}
	}
	return nil
}

// writeWhole makes a file durably, and all at once.
func writeWhole(root *os.Root, name string, fill func(io.Writer) error) error {
	temporary := name + ".new"
	if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o700), root.RemoveAll(temporary)); err != nil {
		return err
	}
	file, err := openFile(root, temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	if err := errors.Join(fill(buffered), buffered.Flush(), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, root.Remove(temporary))
	}
	return root.Rename(temporary, name)
}

func content(data []byte) func(io.Writer) error {
	return func(w io.Writer) error { _, err := w.Write(data); return err }
}
