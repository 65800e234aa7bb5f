package fleet

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/yamlfile"
	"github.com/drover-runtime/drover/policy"
)

var (
	catalog = autohand.Catalog()
	validID = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]{0,99}$`)
)

// Validate checks the fleet, and the folders and files that it names. Load and
// Run call it. Its errors are Problems.
func (f *Fleet) Validate() error {
	var found yamlfile.Problems
	top := checker{problems: &found, origin: f.origin}
	top.cli(f.CLI)
	if f.Parallel < 0 || f.Parallel > MaxParallel {
		top.check("parallel", "", fmt.Errorf("must be between 1 and %d", MaxParallel))
	}
	if len(f.Tasks) == 0 || len(f.Tasks) > MaxTasks {
		top.check("tasks", "", fmt.Errorf("a fleet needs between 1 and %d tasks, each with an id and a prompt", MaxTasks))
		return found.Err()
	}
	top.matrix(f)
	open := openFolders(f.Confinement)
	ids, imageSizes := map[string]*Task{}, map[string]int{}
	for i := 0; i < len(f.Tasks) && !found.Full(); i++ {
		t := &f.Tasks[i]
		c := t.checker(&found)
		// IDs name files, and some file systems ignore letter case.
		id := strings.ToLower(t.ID)
		switch first := ids[id]; {
		case t.ID == "":
			c.check("id", "", errors.New("every task needs one"))
		case !validID.MatchString(t.ID) || len(t.ID) >= agent.MaxNameBytes:
			c.check("id", "", fmt.Errorf("%.100q must start with a letter or digit, and hold at most 100 letters, digits, dots, dashes and underscores", t.ID))
		case first != nil && first.origin.row.file != "":
			c.check("id", "", fmt.Errorf("duplicate id %q; it is also at %s", t.ID, first.origin.row))
		case first != nil && first.origin.file != "":
			c.check("id", "", fmt.Errorf("duplicate id %q; it is also on line %d", t.ID, first.origin.line("id", "")))
		case first != nil:
			c.check("id", "", fmt.Errorf("duplicate id %q", t.ID))
		default:
			ids[id] = t
		}
		c.prompt(t, imageSizes)
		c.automode(t)
		c.session(t.Spec)
		c.commands(t)
		c.reach(t, open)
	}
	return found.Err()
}

// checker records the problems of one part of a fleet.
type checker struct {
	problems *yamlfile.Problems
	origin   origin
	// name stands in for the line, if the part was made in Go.
	name string
}

func (t *Task) checker(found *yamlfile.Problems) checker {
	return checker{problems: found, origin: t.origin, name: fmt.Sprintf("task %.100q", t.ID)}
}

func (v *Variant) checker(found *yamlfile.Problems) checker {
	return checker{problems: found, origin: v.origin, name: fmt.Sprintf("variant %.100q", v.Name)}
}

// check records err, if it is not nil, at the key or at one item under it.
func (c checker) check(key, item string, err error) {
	if err == nil || c.problems.Full() {
		return
	}
	if c.origin.row.file != "" {
		err = fmt.Errorf("%w (for %s)", err, c.origin.row)
	} else if c.origin.file == "" && c.name != "" {
		err = fmt.Errorf("%w (%s)", err, c.name)
	}
	c.problems.Add(&Problem{File: c.origin.file, Line: c.origin.line(key, item), Key: key, Err: err})
}

func (c checker) cli(cli agent.CLI) {
	for _, arg := range cli.Args {
		c.check("cli_args", arg, autohand.Check(agent.CLI{Args: []string{arg}}))
	}
	for _, name := range slices.Sorted(maps.Keys(cli.Env)) {
		c.check("env", name, autohand.Check(agent.CLI{Env: map[string]string{name: cli.Env[name]}}))
	}
	for _, name := range cli.PassEnv {
		c.check("pass_env", name, autohand.Check(agent.CLI{PassEnv: []string{name}}))
	}
}

// prompt reads each image once, however many tasks name it.
func (c checker) prompt(t *Task, imageSizes map[string]int) {
	c.check("prompt", "", agent.Prompt{Text: t.Prompt}.Validate())
	c.check("thinking", "", agent.Prompt{Text: "-", Thinking: t.Thinking}.Validate())
	for _, path := range t.Files {
		_, err := os.Stat(path)
		c.check("files", "", c.explainPath(err))
	}
	size := len(t.Prompt)
	for _, path := range t.Images {
		if _, seen := imageSizes[path]; !seen {
			image, err := readImage(path)
			c.check("images", "", c.explainPath(err))
			imageSizes[path] = len(image.Data)
		}
		size += imageSizes[path]
	}
	if size > agent.MaxPromptBytes {
		c.check("images", "", fmt.Errorf("together with the prompt they are larger than %d MiB", agent.MaxPromptBytes>>20))
	}
}

func (c checker) automode(t *Task) {
	if t.Automode == nil {
		return
	}
	if len(t.Files)+len(t.Images)+len(t.Thinking) > 0 || t.Spec.ReviewChanges {
		c.check("automode", "", errors.New("it does not go with files, images, thinking or review_changes"))
	}
	if strings.TrimSpace(t.Prompt) != "" {
		c.check("automode", "", t.run(t.Prompt).Validate())
	}
}

func (c checker) explainPath(err error) error {
	if errors.Is(err, os.ErrNotExist) && c.origin.file != "" {
		return fmt.Errorf("%w; relative paths start at the fleet file's folder", err)
	}
	return err
}

func (c checker) session(spec agent.Spec) {
	if spec.Workspace != "" {
		c.check("workspace", "", c.explainPath(checkFolder(spec.Workspace)))
	}
	for _, dir := range spec.AddDirs {
		c.check("add_dirs", "", c.explainPath(checkFolder(dir)))
	}
	for _, skill := range spec.Skills {
		if strings.Contains(skill, "/") {
			_, err := os.Stat(skill)
			c.check("skills", "", c.explainPath(err))
		}
	}
	c.check("isolation", "", agent.Spec{Workspace: spec.Workspace, Isolation: spec.Isolation}.Validate())
	if spec.Revision != "" && (spec.Workspace == "" || spec.Isolation == agent.Shared) {
		c.check("revision", "", errors.New("it needs a workspace that is not shared"))
	}
	c.check("mcp_servers", "", agent.Spec{MCPServers: spec.MCPServers}.Validate())
	c.check("budgets", "", agent.Spec{Budgets: spec.Budgets}.Validate())
	c.check("model", "", agent.Spec{Model: spec.Model}.Validate())
	c.check("recovery", "", agent.Spec{Recovery: spec.Recovery}.Validate())
	prompts := agent.Spec{SystemPrompt: spec.SystemPrompt, AppendSystemPrompt: spec.AppendSystemPrompt}
	if len(spec.SystemPrompt) > len(spec.AppendSystemPrompt) {
		c.check("system_prompt", "", prompts.Validate())
	} else {
		c.check("append_system_prompt", "", prompts.Validate())
	}
	c.policy(spec.Policy)
}

// policy compiles the parts of a bad policy apart, to find the line of each mistake.
func (c checker) policy(p agent.Policy) {
	compile := func(p agent.Policy) error {
		_, err := policy.Compile(p, catalog, "/")
		return err
	}
	whole := compile(p)
	if whole == nil {
		return
	}
	located := false
	part := func(key, item string, p agent.Policy) {
		if c.problems.Full() {
			return
		}
		if err := compile(p); err != nil {
			located = true
			c.check("policy."+key, item, err)
		}
	}
	part("mode", "", agent.Policy{Mode: p.Mode})
	part("yolo", "", agent.Policy{Yolo: p.Yolo})
	for rule := range slices.Chunk(p.Allow, 1) {
		part("allow", rule[0], agent.Policy{Allow: rule})
	}
	for rule := range slices.Chunk(p.Deny, 1) {
		part("deny", rule[0], agent.Policy{Deny: rule})
	}
	for rule := range slices.Chunk(p.AllowPatterns, 1) {
		part("allow_patterns", rule[0], agent.Policy{AllowPatterns: rule})
	}
	for rule := range slices.Chunk(p.DenyPatterns, 1) {
		part("deny_patterns", rule[0], agent.Policy{DenyPatterns: rule})
	}
	for tool := range slices.Chunk(p.EnableTools, 1) {
		part("enable_tools", tool[0], agent.Policy{EnableTools: tool})
	}
	if !located {
		c.check("policy", "", whole)
	}
}
