package autohand

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/pelletier/go-toml/v2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/redact"
	"github.com/drover-runtime/drover/internal/textfile"
)

const maxConfig = 4 << 20

var configNames = []string{"config.json", "config.toml", "config.yaml", "config.yml"}

// askHook makes every tool ask the host. It reads its input, which may be too
// large for a pipe.
const askHook = `cat >/dev/null; echo '{"decision":"ask"}'`

// object is part of a config, whose shape belongs to the CLI.
type object = map[string]any

// UserHome returns the Autohand home of the user who runs the host.
func UserHome() string {
	home, _ := os.UserHomeDir()
	return cmp.Or(os.Getenv("AUTOHAND_HOME"), filepath.Join(home, ".autohand"))
}

// readTemplate reads the template afresh, so that a new sign-in counts from
// the next start.
func readTemplate(cli agent.CLI) (object, error) {
	path, text := cli.Config, cli.ConfigJSON
	if text != nil {
		path = "the inline config"
	} else {
		var err error
		if path, err = findTemplate(path); err != nil {
			return nil, err
		}
		if text, err = textfile.Read(path, maxConfig); err != nil {
			return nil, agent.Errorf(agent.ErrBadConfig, "cannot read cli_config: %v", err)
		}
	}
	decode := json.Unmarshal
	switch strings.ToLower(filepath.Ext(path)) {
	case ".yaml", ".yml":
		decode = yaml.Unmarshal
	case ".toml":
		decode = toml.Unmarshal
	}
	var config object
	if err := decode(text, &config); err != nil {
		// The YAML decoder quotes the lines around the error, secrets included.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return nil, agent.Errorf(agent.ErrBadConfig, "cannot parse %s: %s", path, cause)
	}
	if config == nil {
		return nil, agent.Errorf(agent.ErrBadConfig, "%s is empty", path)
	}
	return config, nil
}

// TemplatePath returns the real path of the CLI's template, if it is a file.
func TemplatePath(cli agent.CLI) string {
	if cli.ConfigJSON != nil {
		return ""
	}
	path, err := findTemplate(cli.Config)
	if err != nil {
		return ""
	}
	path, _ = filepath.Abs(path)
	path, _ = filepath.EvalSymlinks(path)
	return path
}

func checkTemplateIsApart(cli agent.CLI, spec agent.Spec) error {
	template := TemplatePath(cli)
	for _, dir := range append([]string{spec.Workspace}, spec.AddDirs...) {
		if template != "" && dir != "" && !spec.TrustWorkspace && strings.HasPrefix(template, dir+"/") {
			return agent.Errorf(agent.ErrUntrustedWorkspace,
				"%s lies where the agent could read its credentials and add hooks to it; move it, or set trust_workspace", template)
		}
	}
	return nil
}

func findTemplate(path string) (string, error) {
	if path = cmp.Or(path, os.Getenv("AUTOHAND_CONFIG")); path != "" {
		return path, nil
	}
	for _, name := range configNames {
		path := filepath.Join(UserHome(), name)
		if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
			return path, nil
		}
	}
	return "", notSignedIn(fmt.Sprintf("%s has no config", UserHome()))
}

// govern turns a template into a session's config. It keeps what restricts the
// agent and drops what would let a tool run without the host's answer.
func govern(config object, spec agent.Spec) {
	template := child(config, "permissions")
	excluded := list(template, "excludedTools")
	for _, tool := range slices.Sorted(maps.Keys(forbiddenTools)) {
		if !slices.Contains(spec.Policy.EnableTools, tool) {
			excluded = append(excluded, object{"kind": tool})
		}
	}
	permissions := object{"mode": "interactive", "excludedTools": excluded}
	for _, key := range []string{"denyList", "blacklist", "denyPatterns", "availableTools"} {
		if value, ok := template[key]; ok {
			permissions[key] = value
		}
	}
	config["permissions"] = permissions

	// The last hook to answer wins, so ours goes last and none may run later.
	var hooks []any
	if settings := child(config, "hooks"); settings["enabled"] != false {
		for _, item := range list(settings, "hooks") {
			if hook, ok := item.(object); ok && hook["event"] != "permission-request" {
				if hook["event"] == "pre-tool" {
					hook["async"] = false
				}
				hooks = append(hooks, hook)
			}
		}
	}
	config["hooks"] = object{"enabled": true, "hooks": append(hooks, object{
		"event": "pre-tool", "command": askHook, "description": "Ask the host", "timeout": 60_000,
	})}

	child(config, "ui")["autoConfirm"] = false
	child(config, "sync")["enabled"] = false            // it would upload this config, or replace it
	child(config, "agent")["autoMemory"] = false        // uncounted model calls that write in the workspace
	child(config, "agent")["idleLogoutEnabled"] = false // it would sign out every session that shares the token
	addServers(child(config, "mcp"), spec.MCPServers)
	for _, item := range list(child(config, "mcp"), "servers") {
		if server, ok := item.(object); ok && server["command"] != nil {
			child(server, "env")[decidedVariable] = "1" // the operator chose this command
		}
	}
}

// addServers puts a session's servers in place of the template's of the same name.
func addServers(mcp object, servers []agent.MCPServer) {
	if len(servers) == 0 {
		return
	}
	var all []any
	if mcp["enabled"] != false {
		all = list(mcp, "servers")
	}
	anyValues := func(texts map[string]string) object {
		values := object{}
		for name, text := range texts {
			values[name] = text
		}
		return values
	}
	for _, server := range servers {
		all = slices.DeleteFunc(all, func(item any) bool { other, _ := item.(object); return other["name"] == server.Name })
		entry := object{"name": server.Name, "transport": "http", "url": server.URL, "headers": anyValues(server.Headers)}
		if server.Command != "" {
			args := []any{}
			for _, arg := range server.Args {
				args = append(args, arg)
			}
			entry = object{"name": server.Name, "transport": "stdio", "command": server.Command, "args": args, "env": anyValues(server.Env)}
		}
		all = append(all, entry)
	}
	mcp["enabled"], mcp["servers"] = true, all
}

// child returns the object under a key, making it if need be.
func child(parent object, key string) object {
	value, ok := parent[key].(object)
	if !ok {
		value = object{}
		parent[key] = value
	}
	return value
}

func list(parent object, key string) []any {
	items, _ := parent[key].([]any)
	return items
}

// secretsIn collects the credentials in a config.
func secretsIn(name string, value any) []string {
	var secrets []string
	switch value := value.(type) {
	case string:
		secrets = redact.Secrets(name, value)
	case object:
		for key, member := range value {
			secrets = append(secrets, secretsIn(key, member)...)
		}
	case []any:
		for _, item := range value {
			secrets = append(secrets, secretsIn(name, item)...)
		}
	}
	return secrets
}

// Settings returns the CLI's template as JSON, without its credentials, its
// account, or what only affects a terminal.
func Settings(cli agent.CLI) (json.RawMessage, error) {
	config, err := readTemplate(cli)
	if err != nil {
		return nil, err
	}
	delete(config, "auth")
	delete(config, "ui")
	return json.Marshal(masked("", config, false))
}

// masked hides secrets by their names, and all that is under env, headers and args.
func masked(name string, value any, all bool) any {
	switch value := value.(type) {
	case string:
		if all || redact.Secrets(name, value) != nil || strings.Contains(value, "://") && strings.Contains(value, "?") {
			return redact.Mask
		}
	case object:
		for key, member := range value {
			value[key] = masked(key, member, all || slices.Contains([]string{"env", "headers", "args"}, key))
		}
	case []any:
		for i, item := range value {
			value[i] = masked(name, item, all)
		}
	}
	return value
}

// ServerSecrets returns the credentials that servers are given.
func ServerSecrets(servers []agent.MCPServer) []string {
	config := object{}
	addServers(config, servers)
	return secretsIn("", config)
}
