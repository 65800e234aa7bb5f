package fleet

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/textfile"
)

// Load reads and validates a fleet file. In the result, the defaults have been
// applied and paths are absolute. Its errors are Problems.
func Load(path string) (*Fleet, error) {
	root, err := readYAML(path)
	if err != nil {
		return nil, err
	}
	f, err := decodeFleet(path, root)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, &Problem{File: path, Err: err}
	}
	f.resolvePaths(dir)
	if err := f.Validate(); err != nil {
		return nil, err
	}
	return f, nil
}

// LoadPolicy reads and validates a file that holds what a task has under
// policy, with or without that key.
func LoadPolicy(path string) (agent.Policy, error) {
	root, err := readYAML(path)
	if err != nil {
		return agent.Policy{}, err
	}
	if root.member("policy") == nil {
		inner := *root
		inner.key = "policy"
		root = &node{kind: mapping, line: root.line, children: []*node{&inner}}
	}
	var rules agent.Policy
	d := decoder{file: path}
	if d.decodeFields(root, "", fields{"policy": &rules}); d.problems == nil {
		checker{problems: &d.problems, origin: origin{path, []*node{root}}}.policy(rules)
	}
	return rules, d.problems.err()
}

func readYAML(path string) (*node, error) {
	data, err := textfile.Read(path, maxFileBytes)
	if err != nil {
		return nil, &Problem{Err: err} // it names the file
	}
	return parseYAML(path, data)
}

func decodeFleet(file string, root *node) (*Fleet, error) {
	f, d := &Fleet{origin: origin{file, []*node{root}}}, decoder{file: file}
	defaults, tasks := &node{kind: null}, &node{kind: null}
	known := fieldsOf(reflect.ValueOf(f).Elem())
	known["defaults"], known["tasks"] = &defaults, &tasks
	d.decodeFields(root, "", known)

	var base Task
	if d.is(defaults, "defaults", mapping) {
		d.decode(defaults, "", &base)
	}
	if id := defaults.member("id"); id != nil {
		d.failf(id, "id", "tasks cannot share an id, so it has no default")
	}
	switch {
	case !d.is(tasks, "tasks", sequence):
	case defaults.weight*len(tasks.children) > maxWeight:
		d.failf(defaults, "defaults", "given to every task, they expand to more than %d values", maxWeight)
	default:
		for _, n := range tasks.children[:min(len(tasks.children), MaxTasks+1)] {
			if !d.is(n, "tasks", mapping) {
				continue
			}
			task := base
			d.decode(n, "", &task)
			task.origin = origin{file, []*node{n, defaults}}
			task.Spec.Policy = inherit(base.Spec.Policy, task.Spec.Policy)
			f.Tasks = append(f.Tasks, task)
		}
	}
	return f, d.problems.err()
}

// inherit gives back to a task's policy all that the defaults deny.
func inherit(base, own agent.Policy) agent.Policy {
	own.Deny, own.DenyPatterns = union(base.Deny, own.Deny), union(base.DenyPatterns, own.DenyPatterns)
	if verb, tools, _ := strings.Cut(base.Yolo, ":"); own.Yolo != base.Yolo && strings.EqualFold(strings.TrimSpace(verb), "deny") {
		own.Deny = union(own.Deny, strings.Split(tools, ","))
	}
	return own
}

func union(a, b []string) []string {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Concat(a, b), func(s string) bool {
		repeated := seen[s]
		seen[s] = true
		return repeated
	})
}

func (f *Fleet) resolvePaths(dir string) {
	one := func(path string) string {
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") {
			return filepath.Join(home, path[1:])
		}
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		return filepath.Join(dir, path)
	}
	all := func(paths []string) []string {
		paths = slices.Clone(paths) // the defaults' list is shared
		for i, path := range paths {
			paths[i] = one(path)
		}
		return paths
	}
	if strings.Contains(f.CLI.Path, "/") {
		f.CLI.Path = one(f.CLI.Path)
	}
	f.CLI.Config = one(f.CLI.Config)
	for i := range f.Tasks {
		t := &f.Tasks[i]
		t.Spec.Workspace, t.Spec.AddDirs = one(t.Spec.Workspace), all(t.Spec.AddDirs)
		t.Files, t.Images = all(t.Files), all(t.Images)
		t.Spec.Skills = slices.Clone(t.Spec.Skills)
		for i, skill := range t.Spec.Skills {
			if strings.Contains(skill, "/") {
				t.Spec.Skills[i] = one(skill)
			}
		}
	}
}
