package autohand

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/redact"
)

// refusedFlags would skip the host's policy, load other code, or take over
// what Drover manages.
var refusedFlags = strings.Fields(`
	--yes --y --yolo --timeout --unrestricted --restricted --bare --auto-commit --auto-mode --auto-skill
	--mode --acp --prompt --path --dir --add-dir --config --mcp-config --plugin-dir --agents --client-context
	--worktree --tmux --fork --goal --patch --learn --learn-update --skill-install --team --lead-session
	--answer-only --setup-only --setup --login --logout --sync-settings --settings --permissions --`)

// refusedVariables do the same through the environment.
var refusedVariables = strings.Fields(`
	HOME AUTOHAND_HOME AUTOHAND_CONFIG AUTOHAND_YES AUTOHAND_CODE_SIMPLE AUTOHAND_PERMISSION_CALLBACK_URL
	BUN_OPTIONS BUN_BE_BUN ` + decidedVariable)

// inherited is what the CLI gets from the host without being listed.
var inherited = strings.Fields(`PATH LANG LANGUAGE LC_ALL LC_CTYPE LC_MESSAGES TZ USER LOGNAME
	SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS`)

// Check refuses flags and variables that would get round policy.
func Check(cli agent.CLI) error {
	for _, arg := range cli.Args {
		flag, _, _ := strings.Cut(arg, "=")
		// Short flags combine, as in -dy, and all but -d are among the refused.
		short := len(flag) > 1 && flag[0] == '-' && flag[1] != '-' && flag != "-d"
		if short || slices.Contains(refusedFlags, flag) {
			return agent.Errorf(agent.ErrBadFlag, "cli_args cannot hold %s: it would get round Drover's policy or supervision; use the session's settings instead", flag)
		}
	}
	for _, name := range slices.Concat(cli.PassEnv, slices.Sorted(maps.Keys(cli.Env))) {
		if slices.Contains(refusedVariables, name) {
			return agent.Errorf(agent.ErrInvalid, "the CLI cannot be given %s: it would get round Drover's policy or supervision", name)
		}
		if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(cli.Env[name], "\x00") {
			return agent.Errorf(agent.ErrInvalid, "%q is not a valid environment variable", name)
		}
	}
	return nil
}

// Find returns the absolute path of the CLI's program.
func Find(cli agent.CLI) (string, error) {
	name := cmp.Or(cli.Path, "autohand")
	path, err := exec.LookPath(name)
	if err != nil {
		return "", agent.Errorf(agent.ErrCLINotFound, "cannot find the CLI %q: install Autohand Code, or set cli to its path (%v)", name, err)
	}
	return filepath.Abs(path)
}

// Environment returns the variables that the CLI is given, apart from those
// that point at its own folders.
func Environment(cli agent.CLI) map[string]string {
	env := map[string]string{}
	for _, name := range slices.Concat(inherited, cli.PassEnv) {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	maps.Copy(env, cli.Env)
	// A relative entry would let the workspace supply git or sh.
	dirs := slices.DeleteFunc(filepath.SplitList(env["PATH"]), func(dir string) bool { return !filepath.IsAbs(dir) })
	env["PATH"] = cmp.Or(strings.Join(dirs, ":"), "/usr/local/bin:/usr/bin:/bin")
	return env
}

// Environ lists variables as exec wants them.
func Environ(env map[string]string) []string {
	entries := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return entries
}

// Secrets returns the credentials in the CLI's template and environment.
func Secrets(cli agent.CLI) []string {
	config, _ := readTemplate(cli) // a start reports the error
	return secretsOf(cli, config)
}

func secretsOf(cli agent.CLI, config object) []string {
	secrets := secretsIn("", config)
	for name, value := range Environment(cli) {
		secrets = append(secrets, redact.Secrets(name, value)...)
	}
	return secrets
}

// Launch is what one start of the CLI needs.
type Launch struct {
	CLI agent.CLI
	// Spec is the session's, with Workspace set to where the agent works.
	Spec agent.Spec
	// Shims is a folder that WriteShims has filled.
	Shims string
	// Beside, if set, is a new folder for the config of a CLI that starts while
	// another runs in the home, whose agent must not get at it.
	Beside string
}

// Command is how to run the CLI.
type Command struct {
	Path      string
	Args, Env []string
	Dir       string
	// Secrets are the credentials that it is given.
	Secrets []string
	// Needs are the paths, beyond the system's, that it must be able to read.
	Needs []string
}

// Prepare readies the home for a start and returns the command. No CLI may be
// running in the home, unless this one is Beside it. Call ForgetConfig once the CLI is ready, or has failed.
func (h Home) Prepare(launch Launch) (Command, error) {
	cli, spec := launch.CLI, launch.Spec
	if err := Check(cli); err != nil {
		return Command{}, err
	}
	path, err := Find(cli)
	if err != nil {
		return Command{}, err
	}
	config, err := readTemplate(cli)
	if err != nil {
		return Command{}, err
	}
	if err := checkTemplateIsApart(cli, spec); err != nil {
		return Command{}, err
	}
	govern(config, spec)
	configJSON, err := json.Marshal(config)
	if err != nil {
		return Command{}, agent.Errorf(agent.ErrBadConfig, "cli_config cannot be written as JSON: %v", err)
	}

	args := append(slices.Clone(cli.Args), "--mode", "rpc", "--path", spec.Workspace)
	if spec.Model != "" {
		args = append(args, "--model="+spec.Model)
	}
	for _, dir := range spec.AddDirs {
		args = append(args, "--add-dir", dir)
	}
	own := Home{cmp.Or(launch.Beside, h.Dir)}
	files := map[string][]byte{stateDir + "/config.json": configJSON}
	// As files, because the CLI takes an inline prompt that looks like a path for one.
	for _, prompt := range [][2]string{{"system-prompt-file", spec.SystemPrompt}, {"append-system-prompt-file", spec.AppendSystemPrompt}} {
		if flag, text := prompt[0], prompt[1]; text != "" {
			name := runDir + "/" + flag + ".md"
			files[name] = []byte(text)
			args = append(args, "--"+flag, own.path(name))
		}
	}
	if err := own.reset(files); err != nil {
		return Command{}, err
	}

	env := Environment(cli)
	env["HOME"], env["AUTOHAND_HOME"], env["TMPDIR"] = h.path(userDir), h.path(stateDir), h.path(tempDir)
	if own != h {
		env["AUTOHAND_CONFIG"] = own.path(stateDir + "/config.json")
		if err := h.with(func(root *os.Root) error { return removeAll(root, plantable) }); err != nil {
			return Command{}, err
		}
	}
	if !spec.Policy.AllowSetup {
		env["PATH"] = launch.Shims + ":" + env["PATH"]
	}
	// The CLI loads .env and bunfig.toml from where it starts, so that is an empty folder.
	return Command{Path: path, Args: args, Env: Environ(env), Dir: own.path(runDir), Secrets: secretsOf(cli, config), Needs: needs(path, env, config)}, nil
}

func needs(program string, env map[string]string, config object) []string {
	paths := []string{program, env["SSL_CERT_FILE"], env["SSL_CERT_DIR"], env["NODE_EXTRA_CA_CERTS"]}
	for _, item := range list(child(config, "mcp"), "servers") {
		server, _ := item.(object)
		// A folder among the arguments is more likely data than the server's code.
		for _, word := range append([]any{server["command"]}, list(server, "args")...) {
			if info, err := os.Stat(fmt.Sprint(word)); err == nil && info.Mode().IsRegular() && filepath.IsAbs(fmt.Sprint(word)) {
				paths = append(paths, fmt.Sprint(word))
			}
		}
	}
	for _, path := range paths {
		target, _ := filepath.EvalSymlinks(path)
		if installation, _, ok := strings.Cut(target, "/node_modules/"); ok {
			paths = append(paths, installation+"/node_modules")
		}
	}
	return paths
}
