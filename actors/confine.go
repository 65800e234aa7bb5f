package actors

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/workspace"
	"github.com/drover-runtime/drover/supervisor"
)

// reach is what one process tree works with.
type reach struct {
	cli    agent.CLI
	spec   agent.Spec // with Workspace set to where it works
	folder string
	home   string
	read   []string
}

// enclose has a command run under the profile's wrapper, or else confined.
func (t *Tenant) enclose(command *supervisor.Command, r reach) error {
	command.MemoryLimit, command.Fence = t.Settings().Quota.MemoryBytes, t.system.node.Fence
	for _, dir := range append([]string{r.spec.Workspace}, r.spec.AddDirs...) {
		if path, err := filepath.EvalSymlinks(dir); err != nil || path != dir {
			return agent.Errorf(agent.ErrBadWorkspace, "%s is gone, or has become a link", dir)
		}
	}
	if len(r.cli.Wrapper) > 0 {
		return t.wrap(command, r)
	}
	extra := t.system.config.Confinement
	if extra == nil {
		return nil
	}
	c := t.system.baseConfinement(autohand.Environment(r.cli)["PATH"])
	c.Read = slices.Concat(c.Read, extra.Read, r.read, []string{t.system.shims()})
	c.Write = slices.Concat(extra.Write, r.spec.AddDirs, []string{r.home})
	made := workspace.Made{Folder: r.folder}
	if supervisor.Within(r.spec.Workspace, made.Root()) {
		read, write, err := made.Reach()
		if err != nil {
			return err
		}
		c.Read, c.Write = append(c.Read, read...), append(c.Write, write...)
	} else {
		c.Write = append(c.Write, r.spec.Workspace)
	}
	command.Confinement = &c
	return nil
}

func (s *System) baseConfinement(path string) supervisor.Confinement {
	c := supervisor.Confinement{
		Read: slices.Concat(supervisor.SystemPaths, supervisor.Toolchains(path)),
		Hide: append([]string{s.config.Dir, autohand.UserHome()}, s.config.Confinement.Hide...),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, tenant := range s.tenants {
		c.Hide = append(c.Hide, tenant.Settings().private...)
	}
	return c
}

func (t *Tenant) wrap(command *supervisor.Command, r reach) error {
	places := strings.NewReplacer("{workspace}", r.spec.Workspace, "{home}", r.home, "{shims}", t.system.shims(), "{dir}", command.Dir)
	var args []string
	for _, arg := range r.cli.Wrapper[1:] {
		args = append(args, places.Replace(arg))
	}
	path, err := exec.LookPath(r.cli.Wrapper[0])
	if err != nil {
		return agent.Errorf(agent.ErrCLINotFound, "cannot find the wrapper: %v", err)
	}
	command.Path, command.Args = path, slices.Concat(args, []string{command.Path}, command.Args)
	return nil
}

// Confined runs the host's own work on paths that agents can rearrange, so that
// no link or git file leads it beyond the given folders.
func (t *Tenant) Confined(folders []string, work func() error) error {
	if t.system.config.Confinement == nil {
		return work()
	}
	c := t.system.baseConfinement(os.Getenv("PATH"))
	c.Write = folders
	return c.Do(work)
}

// WithinRoot runs the host's own work on a workspace. For a tenant with a root
// it is confined, since that tenant's repositories could point anywhere.
func (t *Tenant) WithinRoot(work func() error) error {
	root := t.Settings().Root
	if root == "" {
		return work()
	}
	if err := os.MkdirAll(t.Dir(), 0o700); err != nil {
		return err
	}
	return t.Confined([]string{root, t.Dir()}, work)
}

// CheckFolder returns why a real path cannot be given to the tenant's agents.
func (t *Tenant) CheckFolder(path string) error {
	settings := t.Settings()
	switch data := t.system.config.Dir; {
	case settings.Rooted && (settings.Root == "" || !supervisor.Within(path, settings.Root)):
		return OutsideRoot(settings.Root)
	case supervisor.Overlap(path, data):
		return agent.Errorf(agent.ErrBadWorkspace,
			"the workspace %s overlaps the data directory %s, where an agent could read other sessions; move one of them", path, data)
	}
	return nil
}

// OutsideRoot is the same whether or not the path exists.
func OutsideRoot(root string) error {
	if root == "" {
		return agent.Errorf(agent.ErrDenied, "the tenant has no workspace root, so it can use scratch workspaces only")
	}
	return agent.Errorf(agent.ErrDenied, "that is not a folder within the tenant's workspace root")
}
