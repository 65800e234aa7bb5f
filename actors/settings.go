package actors

import (
	"slices"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
)

// Settings are what a tenant's sessions run with. They are not stored.
type Settings struct {
	// Profiles are the CLI set-ups by name; the default has the empty name.
	Profiles map[string]agent.CLI
	// Named is false for the tenant of a program that has no others in mind.
	Named bool
	// Rooted means that its folders must lie within Root, or be scratch.
	Rooted  bool
	Root    string
	Ceiling *agent.Policy
	Quota   agent.Quota
	Secrets []string
	// RemoteExec lets remote callers run commands of their own.
	RemoteExec bool

	// private are the paths that no other tenant may read.
	private []string
}

func (s *Settings) findPrivate() {
	s.private = []string{s.Root}
	for _, cli := range s.Profiles {
		s.private = append(s.private, autohand.TemplatePath(cli))
	}
}

// Clamp takes out of a spec what would run undecided and the ceiling does not
// permit, and names the first such setting.
func (s Settings) Clamp(spec agent.Spec) (clamped agent.Spec, exceeds string) {
	ceiling, p := s.Ceiling, &spec.Policy
	if ceiling == nil {
		return spec, ""
	}
	within := func(name string, asked, permitted []string) []string {
		kept := slices.DeleteFunc(slices.Clone(asked), func(item string) bool { return !slices.Contains(permitted, item) })
		if len(kept) < len(asked) {
			exceeds = name
		}
		return kept
	}
	p.EnableTools, p.Commands = within("enable_tools", p.EnableTools, ceiling.EnableTools), within("commands", p.Commands, ceiling.Commands)
	if !ceiling.AllowSetup && (p.AllowSetup || spec.TrustWorkspace) {
		p.AllowSetup, spec.TrustWorkspace, exceeds = false, false, "allow_setup or trust_workspace"
	}
	return spec, exceeds
}
