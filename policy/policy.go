// Package policy decides whether a tool call is allowed, denied or asked about,
// and says which rule decided. Its only I/O is resolving paths.
//
// docs/policy.md gives the order of evaluation.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/suggest"
)

// MaxRules bounds the rules and patterns of one policy together.
const MaxRules = 10_000

// Rules is a compiled policy. It is safe for concurrent use.
type Rules struct {
	mode                        agent.Mode
	workspace                   string
	protected, enabled          []string
	allow, deny, yolo           toolRules
	allowPatterns, denyPatterns patterns
	yoloText                    string
	yoloDenies                  bool
}

var modes = map[string]agent.Mode{
	"": agent.ModeInteractive, "default": agent.ModeInteractive, "bypasspermissions": agent.ModeUnrestricted,
	"interactive": agent.ModeInteractive, "unrestricted": agent.ModeUnrestricted,
	"restricted": agent.ModeRestricted, "external": agent.ModeExternal,
}

// ParseMode understands the modes and their older names, in any letter case.
func ParseMode(name agent.Mode) (agent.Mode, error) {
	if mode, ok := modes[strings.ToLower(string(name))]; ok {
		return mode, nil
	}
	return "", agent.Errorf(agent.ErrInvalid, "mode is %.40q, not interactive, restricted, unrestricted or external%s",
		name, suggest.Hint(string(name), slices.Sorted(maps.Keys(modes))[1:]))
}

// Compile checks a policy. Relative path patterns start at workspace.
func Compile(p agent.Policy, catalog agent.Catalog, workspace string) (*Rules, error) {
	switch {
	case len(p.Allow)+len(p.Deny)+len(p.AllowPatterns)+len(p.DenyPatterns) > MaxRules:
		return nil, agent.Errorf(agent.ErrInvalid, "a policy has at most %d rules", MaxRules)
	case p.YoloTimeout < 0 || p.ApprovalTimeout < 0:
		return nil, agent.Errorf(agent.ErrInvalid, "yolo_timeout and approval_timeout must be positive")
	}
	r := &Rules{workspace: resolve(workspace), protected: catalog.Protected, enabled: p.EnableTools, yoloText: p.Yolo}
	names := ruleCompiler{catalog, r.workspace}
	var yoloNames []string
	if p.Yolo != "" {
		verb, list, _ := strings.Cut(p.Yolo, ":")
		if verb = strings.ToLower(strings.TrimSpace(verb)); verb != "allow" && verb != "deny" || strings.TrimSpace(list) == "" {
			return nil, agent.Errorf(agent.ErrInvalid, "yolo is %.80q; write it like \"allow:read,write\" or \"deny:delete\"", p.Yolo)
		}
		r.yoloDenies, yoloNames = verb == "deny", strings.Split(list, ",")
	}
	var errs [7]error
	r.mode, errs[0] = ParseMode(p.Mode)
	r.allow, errs[1] = names.compile("allow", p.Allow, false)
	r.deny, errs[2] = names.compile("deny", p.Deny, true)
	r.yolo, errs[3] = names.compile("yolo", yoloNames, r.yoloDenies)
	r.allowPatterns, errs[4] = compilePatterns("allow_patterns", p.AllowPatterns, false)
	r.denyPatterns, errs[5] = compilePatterns("deny_patterns", p.DenyPatterns, true)
	for _, tool := range p.EnableTools {
		if _, ok := catalog.Classes[tool]; !ok {
			errs[6] = names.unknown("enable_tools", tool)
		}
	}
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	return r, nil
}

// Situation is what, beside the policy, bears on a call.
type Situation struct {
	// AddDirs count as the workspace does.
	AddDirs []string
	// YoloLapsed means that the time of the yolo pattern, and of unrestricted
	// mode, is up.
	YoloLapsed bool
}

func verdict(action agent.Action, rule, format string, args ...any) agent.Verdict {
	return agent.Verdict{Action: action, Rule: rule, Reason: fmt.Sprintf(format, args...)}
}

// Evaluate decides a call.
func (r *Rules) Evaluate(call agent.ToolCall, situation Situation) agent.Verdict {
	e := evaluation{Rules: r, call: call, tool: strings.ToLower(call.Tool), situation: situation}
	e.yoloActive, e.mode = r.yoloText != "" && !situation.YoloLapsed, r.mode
	if situation.YoloLapsed && r.mode == agent.ModeUnrestricted {
		e.mode = agent.ModeInteractive
	}
	for _, path := range slices.Concat(call.Reads, call.Writes) {
		e.paths = append(e.paths, newTarget(path, cmp.Or(call.Dir, r.workspace)))
	}
	if (r.allowPatterns.count+r.denyPatterns.count > 0 || r.deny.guardsFiles()) && (call.Class == agent.ClassShell || call.Implies != "") {
		e.line = parseLine(cmp.Or(call.Command, call.Implies))
	}

	denial, doubt := e.denied()
	if denial.Action != "" {
		return denial
	}
	result := e.permitted()
	if result.Action == agent.Allow && doubt.Action != "" {
		result = doubt
	}
	if result.Action == agent.Ask && r.mode == agent.ModeRestricted {
		result.Action = agent.Deny
	}
	return result
}

type evaluation struct {
	*Rules
	mode       agent.Mode // as it is now
	call       agent.ToolCall
	tool       string
	situation  Situation
	yoloActive bool
	paths      []target
	line       line
}

// denied returns a denial, or else a question if a deny rule may apply.
func (e *evaluation) denied() (denial, doubt agent.Verdict) {
	if e.call.Forbidden != "" && !slices.Contains(e.enabled, e.call.Tool) {
		return verdict(agent.Deny, "built-in", "%s", e.call.Forbidden), doubt
	}
	if rule := e.deny.touching(e.tool, e.call.Class, e.paths, len(e.call.Reads)); rule != nil {
		return verdict(agent.Deny, "deny: "+rule.text, "the deny list covers this %s call", e.call.Tool), doubt
	}
	if e.yoloActive && e.yoloDenies && e.yolo.touching(e.tool, e.call.Class, e.paths, len(e.call.Reads)) != nil {
		return verdict(agent.Deny, "yolo: "+e.yoloText, "the yolo pattern denies %s", e.call.Tool), doubt
	}
	if rule, path := e.deny.namedIn(e.line, cmp.Or(e.call.Dir, e.workspace)); rule != nil {
		return verdict(agent.Deny, "deny: "+rule.text, "the command names %.200s", path), doubt
	}
	switch pattern, certain := e.denyPatterns.find(e.line); {
	case certain:
		return verdict(agent.Deny, "deny_patterns: "+pattern, "the command runs %s", pattern), doubt
	case pattern != "":
		doubt = verdict(agent.Ask, "deny_patterns: "+pattern, "whether the command runs %s cannot be known without running it", pattern)
	}
	return denial, doubt
}

// permitted decides a call that no deny rule stops.
func (e *evaluation) permitted() agent.Verdict {
	class, mode := e.call.Class, "mode: "+string(e.mode)
	rule := ""
	listed, pinned := e.allow.covering(e.tool, class, e.paths)
	if listed != nil {
		rule = "allow: " + listed.text
	}
	unknowable := false
	if rule == "" && class == agent.ClassShell {
		var used []string
		if used, unknowable = e.allowPatterns.admit(e.line); used != nil {
			rule = "allow_patterns: " + strings.Join(used, ", ")
		}
	}
	if e.allow.count > 0 && rule == "" && !unknowable {
		return verdict(agent.Deny, "allow", "an allow list is set, and nothing in it admits this %s call", e.call.Tool)
	}

	hazard := e.hazard()
	harmless := class == agent.ClassRead || class == agent.ClassInternal
	switch {
	case e.mode == agent.ModeRestricted && !harmless:
		return verdict(agent.Deny, mode, "only reads pass")
	case e.allow.count > 0 && rule == "":
		return verdict(agent.Ask, "allow_patterns", "what the command does cannot be known without running it")
	case e.mode == agent.ModeUnrestricted:
		return verdict(agent.Allow, mode, "everything passes")
	case hazard != "" && !pinned:
		return verdict(agent.Ask, "workspace", "%s", hazard)
	case rule != "":
		return verdict(agent.Allow, rule, "the policy admits it")
	case class == agent.ClassRead:
		return verdict(agent.Allow, mode, "reads in the workspace pass")
	case harmless:
		return verdict(agent.Allow, mode, "it touches only the conversation")
	}
	if e.yoloActive {
		if named, _ := e.yolo.covering(e.tool, class, e.paths); e.yoloDenies || named != nil {
			return verdict(agent.Allow, "yolo: "+e.yoloText, "the yolo pattern approves it")
		}
	}
	if unknowable {
		return verdict(agent.Ask, "allow_patterns", "what the command does cannot be known without running it")
	}
	return verdict(agent.Ask, mode, "no rule allows this %s call", e.call.Tool)
}

// hazard says why a call needs more than a general rule: it leaves the
// workspace, or writes where files become code that runs undecided.
func (e *evaluation) hazard() string {
	roots := []string{e.workspace}
	for _, dir := range e.situation.AddDirs {
		roots = append(roots, resolve(dir))
	}
	inside := func(path string) int {
		return slices.IndexFunc(roots, func(root string) bool { return within(path, root) })
	}
	if dir := e.call.Dir; e.call.Class == agent.ClassShell && dir != "" && dir != e.workspace && inside(resolve(dir)) < 0 {
		return fmt.Sprintf("it runs in %.200s, outside the workspace", dir)
	}
	for i, path := range e.paths {
		root := inside(path.real)
		if root < 0 {
			return fmt.Sprintf("%.200s is outside the workspace", path.real)
		}
		if i < len(e.call.Reads) {
			continue
		}
		if name := e.protecting(path.real, roots[root]); name != "" {
			return fmt.Sprintf("files in %s can make code run", name)
		}
	}
	return ""
}

// protecting returns the protected folder that a real path is in.
func (e *evaluation) protecting(path, root string) string {
	for part := range strings.SplitSeq(path[len(root):], "/") {
		if slices.Contains(e.protected, strings.ToLower(part)) {
			return part
		}
	}
	// The repository may have made the folder a link to one of another name.
	for _, name := range e.protected {
		if _, err := os.Readlink(root + "/" + name); err == nil && within(path, resolve(root+"/"+name)) {
			return name
		}
	}
	return ""
}

// Stricter returns the verdict that allows less; the first, if they agree.
func Stricter(a, b agent.Verdict) agent.Verdict {
	order := []agent.Action{agent.Allow, agent.Ask, agent.Deny}
	if slices.Index(order, b.Action) > slices.Index(order, a.Action) {
		return b
	}
	return a
}
