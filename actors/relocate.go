package actors

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/store"
)

// alternatesFile is where a session's snapshots find a repository's objects.
const alternatesFile = "snapshots.git/objects/info/alternates"

// path returns where a path in the old data directory now is.
func (m *move) path(old string) string {
	if rest, inside := strings.CutPrefix(old, m.from+"/"); inside {
		return filepath.Join(m.to, rest)
	}
	return old
}

// relocate rewrites what names the old path of a workspace that Drover made.
func (m *move) relocate(tenant *store.Tenant, s storedSession) error {
	record, err := tenant.Load(s.ID)
	if err != nil || !record.Info.Spec.OwnsWorkspace() {
		return err
	}
	info := record.Info
	info.Workspace = m.path(info.Workspace)
	if err := m.relocateWorktree(s, &info); err != nil {
		return err
	}
	if info.Workspace == record.Info.Workspace && info.Branch == record.Info.Branch {
		return nil
	}
	staged, err := tenant.Staged(s.ID)
	if err != nil {
		return err
	}
	for i := range staged {
		staged[i].FilePath = m.path(staged[i].FilePath)
	}
	tenant.Submit(store.Change{Session: s.ID, Info: &info, Private: record.Private, Unstage: true, Staged: staged}, false, func(error) {})
	if err := HomeIn(filepath.Join(m.staging, s.folder)).Relocate(info.Workspace); err != nil {
		m.notef(s.ID, "its conversation still names the old workspace: %v", err)
	}
	return nil
}

// relocateWorktree points a repository at its worktree's new place. If the old one
// is still there, the two must not share an index and a branch, so the restored one
// becomes a plain folder, as it does if the repository no longer knows it.
func (m *move) relocateWorktree(s storedSession, info *agent.SessionInfo) error {
	made := workspace.Made{Folder: filepath.Join(m.staging, s.folder)}
	origin, err := made.Origin()
	if err != nil || origin.Repository == "" {
		return err
	}
	here := filepath.Join(m.to, s.folder, "work", ".git")
	// The name is derived, not read, so that an archive cannot pick the file to replace.
	pointer := filepath.Join("worktrees", "drover-"+filepath.Base(s.folder), "gitdir")
	listed, err := readPointer(origin.Repository, pointer)
	why := "its repository no longer lists it"
	if err == nil {
		if _, err := os.Lstat(listed); errors.Is(err, fs.ErrNotExist) {
			m.relinks = append(m.relinks, func() {
				if err := writePointer(origin.Repository, pointer, here); err != nil {
					m.notef(s.ID, "run git worktree repair in %s: %v", filepath.Dir(here), err)
				}
			})
			return nil
		}
		why = "the original is still in use"
	}
	m.notef(s.ID, "its worktree of %s is now a plain folder with the same files, since %s", origin.Repository, why)
	info.Branch = ""
	return detach(made, origin)
}

// inRepository keeps to the repository, parts of which its agents can write.
func inRepository(dir string, use func(*os.Root) error) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

func readPointer(repository, name string) (target string, err error) {
	err = inRepository(repository, func(root *os.Root) error {
		if info, err := root.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 1<<16 {
			return cmp.Or(err, fs.ErrInvalid)
		}
		text, err := root.ReadFile(name)
		if target = strings.TrimSpace(string(text)); !filepath.IsAbs(target) {
			target = filepath.Join(repository, filepath.Dir(name), target)
		}
		return err
	})
	return target, err
}

func writePointer(repository, name, target string) error {
	return inRepository(repository, func(root *os.Root) error {
		if err := root.RemoveAll(name + ".new"); err != nil {
			return err
		}
		if err := root.WriteFile(name+".new", []byte(target+"\n"), 0o644); err != nil {
			return err
		}
		return root.Rename(name+".new", name)
	})
}

// detach keeps the start of the workspace's diff, if the repository is still there
// to hold it.
func detach(made workspace.Made, origin workspace.Origin) error {
	plain, objects, alternates := workspace.Origin{Subdir: origin.Subdir}, origin.Repository+"/objects", filepath.Join(made.Folder, alternatesFile)
	if _, err := os.Stat(objects); err == nil {
		plain.Base = origin.Base
		if err := errors.Join(os.MkdirAll(filepath.Dir(alternates), 0o700), os.WriteFile(alternates, []byte(objects+"\n"), 0o600)); err != nil {
			return err
		}
	}
	// If .git is a folder, the agent has made a repository of its own.
	if info, err := os.Lstat(made.Root() + "/.git"); err == nil && !info.IsDir() {
		if err := os.Remove(made.Root() + "/.git"); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(made.Folder, "origin.json"), codec.MustMarshal(plain), 0o600)
}
