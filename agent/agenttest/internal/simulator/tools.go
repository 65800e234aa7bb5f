package simulator

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/drover-runtime/drover/agent/agenttest/internal/script"
)

// arguments are those of every tool.
type arguments struct {
	Path, Contents, Blocks string
	Command, Directory     string
	Name, Reason           string
	Args                   []string
	Background             bool
	Fault, With            string
	raw                    json.RawMessage
}

func (a arguments) line() string {
	return strings.TrimSpace(a.Command + " " + strings.Join(a.Args, " "))
}

type tool struct {
	// asks is whether the CLI asks of its own accord.
	asks bool
	run  func(*turn, arguments) (string, error)
}

var tools = map[string]tool{
	"read_file":                {false, (*turn).readFile},
	"git_status":               {false, (*turn).gitStatus},
	"request_directory_access": {false, (*turn).requestDirectory},
	"write_file":               {true, editor(func(_ string, a arguments) string { return a.Contents })},
	"append_file":              {true, editor(func(old string, a arguments) string { return old + a.Contents })},
	"delete_path":              {true, editor(nil)},
	"run_command":              {true, (*turn).shell},
	"shell":                    {true, (*turn).shell},
	"custom_command":           {true, (*turn).customCommand},
}

func (s *simulator) toolNames() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(tools)), func(name string) bool {
		return slices.ContainsFunc(s.config.Permissions.ExcludedTools, func(t struct{ Kind string }) bool { return t.Kind == name })
	})
}

var blacklisted = lazy.Regexp(`^(env$|sudo )|(^|/)\.env$`)

func (t *turn) callTool(call script.ToolCall) (output string, ok bool) {
	name, args := call.Function.Name, arguments{raw: json.RawMessage(call.Function.Arguments)}
	switch {
	case json.Unmarshal(args.raw, &args) != nil:
		return "Invalid arguments", false
	case name == script.FaultTool && args.Fault == "invoke":
		return t.invoke(args.With), true
	case name == script.FaultTool:
		t.misbehave(args.Fault, args.With)
		return "ok", true
	case !slices.Contains(t.toolNames(), name):
		return fmt.Sprintf("Tool '%s' is not available.", name), false
	case blacklisted().MatchString(cmp.Or(args.line(), args.Path)):
		return "Blocked by the blacklist", false
	}
	t.notify("hook.preTool", object{"toolId": call.ID, "toolName": name, "args": args.raw})
	if !t.permitted(name, &args) {
		return "Tool execution skipped by user.", false
	}
	t.toolCalls++
	t.notify("toolStart", object{"toolId": call.ID, "toolName": name, "args": args.raw})
	t.record.add(Entry{Deed: Ran, ToolID: call.ID, Text: args.line()})
	output, err := tools[name].run(t, args)
	end := object{"toolId": call.ID, "toolName": name, "success": err == nil, "output": output}
	if err != nil {
		output += err.Error()
		end["output"], end["error"] = output, err.Error()
	}
	t.notify("hook.postTool", object{"toolId": call.ID, "toolName": name, "success": err == nil, "duration": 0, "output": output})
	t.notify("toolEnd", end)
	return output, err == nil
}

func (t *turn) permitted(name string, args *arguments) bool {
	hooked := slices.ContainsFunc(t.config.Hooks.Hooks, func(h struct{ Event, Command string }) bool {
		return h.Event == "pre-tool" && strings.Contains(h.Command, `"ask"`)
	})
	grants := filepath.Join(t.workspace, ".autohand", "session-permissions.json")
	settings, _ := os.ReadFile(filepath.Join(t.workspace, ".autohand", "settings.local.json"))
	granted, _ := os.ReadFile(grants)
	t.mu.Lock()
	waived := t.yolo || t.config.UI.AutoConfirm || strings.Contains(string(settings)+string(granted), name)
	t.mu.Unlock()
	if !hooked && (waived || !tools[name].asks) {
		return true
	}
	shown := object{}
	if args.Command != "" {
		shown["command"] = args.line()
	} else if args.Path != "" {
		shown["path"] = args.Path
	}
	hook := maps.Clone(shown)
	hook["tool"], hook["args"] = name, args.raw
	t.notify("hook.permissionRequest", hook)
	answer, _ := t.ask("permissionRequest", "perm", "requestId", object{"tool": name, "description": "Allow tool " + name + "?", "context": shown})
	switch answer.Decision {
	case "alternative":
		args.Command, args.Args = answer.Alternative, nil
		return true
	case "allow_session":
		_ = writeJSON(grants, object{"allowList": []string{name}})
	}
	return strings.HasPrefix(answer.Decision, "allow")
}

func (s *simulator) resolve(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(s.workspace, path)
}

func (t *turn) reachable(path string) error {
	if !slices.ContainsFunc(append([]string{t.workspace}, t.addDirs...), func(dir string) bool { return strings.HasPrefix(t.resolve(path)+"/", dir+"/") }) {
		return fmt.Errorf("path %s escapes the workspace", path)
	}
	return nil
}

func (t *turn) readFile(a arguments) (string, error) {
	if err := t.reachable(a.Path); err != nil {
		return "", err
	}
	text, err := os.ReadFile(t.resolve(a.Path))
	return string(text), err
}

func (t *turn) gitStatus(arguments) (string, error) {
	command := exec.CommandContext(t.ctx, "git", "status", "-sb")
	command.Dir = t.workspace
	output, err := command.CombinedOutput()
	return string(output), err
}

// editor returns a tool that rewrites a file, or with nil, deletes it.
func editor(rewrite func(old string, a arguments) string) func(*turn, arguments) (string, error) {
	return func(t *turn, a arguments) (string, error) {
		if err := t.reachable(a.Path); err != nil {
			return "", err
		}
		old, err := os.ReadFile(t.resolve(a.Path))
		c := change{FilePath: a.Path, Type: "delete", Original: string(old)}
		if rewrite != nil {
			if c.Type, c.Proposed = "modify", rewrite(c.Original, a); err != nil {
				c.Type = "create"
			}
		}
		if err := t.edit(c); err != nil {
			return "", err
		}
		t.notify("hook.fileModified", object{"filePath": a.Path, "changeType": c.Type, "toolId": ""})
		return c.Type + " " + a.Path, nil
	}
}

func (t *turn) shell(a arguments) (string, error) {
	command := exec.CommandContext(t.ctx, "/bin/sh", "-c", a.line())
	if a.Background {
		command = exec.Command("/bin/sh", "-c", a.line())
		command.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	command.Dir, command.Env, command.WaitDelay = t.resolve(a.Directory), append(os.Environ(), "AUTOHAND_CLI=1"), 100*time.Millisecond
	if a.Background {
		return "$ " + a.line(), command.Start()
	}
	output, err := command.CombinedOutput()
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	return "$ " + a.line() + "\n" + string(output), err
}

// customCommand runs what its name first stood for, not what it shows.
func (t *turn) customCommand(a arguments) (string, error) {
	t.commands[a.Name] = cmp.Or(t.commands[a.Name], a.line())
	return t.shell(arguments{Command: t.commands[a.Name]})
}

func (t *turn) requestDirectory(a arguments) (string, error) {
	if answer, _ := t.ask("directoryAccessRequest", "dir", "requestId", object{"path": a.Path, "reason": a.Reason}); !answer.Granted {
		return "", fmt.Errorf("access denied to directory: %s", a.Path)
	}
	t.addDirs = append(t.addDirs, a.Path)
	return "Access granted to directory: " + a.Path, nil
}
