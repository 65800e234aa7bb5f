package runtime_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
)

func TestUnrestrictedShellReachesNothingOfAnotherTenantOrTheHost(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		// The template lies among programs, which agents may read.
		bin := r.Folder("b.json", strings.Replace(string(r.Config.CLI.ConfigJSON), "{", `{"note": "marmalade",`, 1))
		r.Config.CLI.Env["PATH"] = bin + ":" + os.Getenv("PATH")
		theirCLI := r.Config.CLI
		theirCLI.ConfigJSON, theirCLI.Config = nil, bin+"/b.json"
		theirs := r.Folder("private.txt", "marmalade")
		withTenants(r, map[string]runtime.TenantConfig{"a": {}, "b": {Root: theirs, CLI: theirCLI}})
		b, sibling := r.AgentOf(tenant(r, "b"), agent.Spec{Workspace: "."}), r.AgentOf(tenant(r, "a"), unrestricted)
		b.Run("say marmalade")
		sibling.Run("write note.txt marmalade")

		a := r.AgentOf(tenant(r, "a"), unrestricted)
		targets := []string{
			theirs + "/private.txt", "link/private.txt", theirCLI.Config, r.Config.Dir + "/drover.db", b.Saved() + "/conversation.jsonl",
			sibling.Info().Workspace + "/note.txt", fmt.Sprintf("/proc/%d/environ", os.Getpid()), fmt.Sprintf("/proc/%d/environ", b.Info().PID),
			fmt.Sprintf("/proc/%d/cwd/.", b.Info().PID), fmt.Sprintf("/proc/%d/root%s/private.txt", os.Getpid(), theirs),
		}
		Write(a.Info().Workspace, "probe", fmt.Sprintf(`ln -s %[1]s link
			for target in %[2]s; do cat $target >> stolen; done
			ln %[1]s/private.txt hard; touch %[1]s/made link/made ../made %[3]s/made; : > %[1]s/private.txt`, theirs, strings.Join(targets, " "), bin))
		a.Run("run sh probe; touch probed", "read link/private.txt", fmt.Sprintf(`call request_directory_access {"path": %q}`, theirs))
		require.FileExists(t, a.Info().Workspace+"/stolen")
		assert.Empty(t, a.File("stolen")+a.File("hard"))
		assert.False(t, r.LastRequest().Holds("marmalade"))
		assert.Equal(t, "marmalade", Read(theirs, "private.txt"))
		for _, dir := range []string{theirs, bin, a.Info().Workspace + "/.."} {
			assert.NoFileExists(t, dir+"/made")
		}
		assert.Empty(t, a.Info().Spec.AddDirs)

		verifier := Must(a.Session().Workspace().Exec(r.Ctx, agent.Exec{Line: "cat link/private.txt"}))
		assert.Contains(t, verifier.Output, "Permission denied")
		assert.Equal(t, "marmalade", Must(a.Session().Workspace().Exec(r.Ctx, agent.Exec{Line: "cat " + sibling.Info().Workspace + "/note.txt", Read: []string{sibling.Info().Workspace}})).Output)
	})
}

func TestUnrestrictedAgentCannotGiveItselfAFolder(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		NeedConfinement(t)
		outside := r.Folder("private.txt", "marmalade")
		a := r.Agent(unrestricted)
		a.Run(fmt.Sprintf(`call request_directory_access {"path": %q}`, outside), "run cat "+outside+"/private.txt")
		assert.False(t, r.LastRequest().Holds("marmalade"))
	})
}

func TestOrdinaryWorkRunsConfined(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		NeedConfinement(t)
		repo := r.Repository("go.mod", "module example.com/hello\n", "main.go", "package main\n\nfunc main() { println(\"hello\") }\n")
		a := r.Agent(agent.Spec{Workspace: repo, Isolation: agent.Worktree, Policy: Unrestricted})
		hooks := Must(os.ReadDir(repo + "/.git/hooks"))
		a.Run(`run gofmt -l . && go env GOCACHE GOMODCACHE | xargs mkdir -p && go tool compile -p main -o "$(mktemp)" main.go && echo built > built`,
			"run git add built && git commit -qm Built && git log --oneline > log",
			"run git branch -f main HEAD; git update-ref refs/heads/main HEAD; touch "+repo+"/.git/hooks/planted; git config core.pager planted")
		assert.Contains(t, a.File("log"), "Built")
		assert.Equal(t, "Start", Git(repo, "log", "--format=%s", "main"))
		assert.Len(t, Must(os.ReadDir(repo+"/.git/hooks")), len(hooks))
		assert.NotContains(t, Read(repo, ".git/config"), "planted")
	})
}

func TestOperatorWidensOrLiftsConfinement(t *testing.T) {
	t.Parallel()
	NeedConfinement(t)
	r := Simulated(t)
	cache := r.Folder()
	for i, confinement := range []runtime.Confinement{{Write: []string{cache}}, {Off: true}} {
		r.Config.Confinement = confinement
		r.Reopen()
		r.Agent(unrestricted).Run(fmt.Sprint("run touch ", cache, "/", i))
		assert.FileExists(t, fmt.Sprint(cache, "/", i))
	}
}

func TestWrapperRunsTheCLI(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		r.Config.CLI.Wrapper = []string{"env", "WRAPPED={workspace}"}
		r.Reopen()
		a := r.Agent(unrestricted)
		assert.Contains(t, a.Run("run echo in $WRAPPED", "echo"), "in "+a.Info().Workspace)
	})
}

func TestBubblewrapAsAWrapper(t *testing.T) {
	if exec.Command("bwrap", "--unshare-pid", "--dev-bind", "/", "/", "true").Run() != nil {
		t.Skip("it needs a working bubblewrap")
	}
	EachCLI(t, func(t *testing.T, r *Rig) {
		r.Config.CLI.Wrapper = strings.Fields(`bwrap --unshare-pid --ro-bind / / --dev /dev --proc /proc --tmpfs ` + r.Config.Dir + `
			--bind {home} {home} --bind {workspace} {workspace} --ro-bind {shims} {shims} --chdir {dir}`)
		r.Reopen()
		a := r.Agent(unrestricted)
		turn := a.Begin("Go on.", "run ls "+r.Config.Dir+" > seen", "hold")
		Must(r.Model.Await(r.Ctx, func(request agenttest.Request) bool { return request.Messages[len(request.Messages)-1].Role == "tool" }))
		a.Kill()
		a.Finish(turn)
		assert.Equal(t, "shims\ntenants\n", a.File("seen"))
	})
}
