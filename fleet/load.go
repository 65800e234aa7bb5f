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
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, &Problem{File: path, Err: err}
	}
	f, err := decodeFleet(path, folder(dir), root)
	if err != nil {
		return nil, err
	}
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
		checker{problems: &d.problems, origin: origin{file: path, mappings: []*node{root}}}.policy(rules)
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

func decodeFleet(file string, dir folder, root *node) (*Fleet, error) {
	f, d := &Fleet{origin: origin{file: file, mappings: []*node{root}}}, decoder{file: file}
	defaults, tasks := &node{kind: null}, &node{kind: null}
	known := fieldsOf(reflect.ValueOf(f).Elem())
	known["defaults"], known["tasks"] = &defaults, &tasks
	d.decodeFields(root, "", known)
	dir.resolveCLI(&f.CLI)
	for _, paths := range [][]string{f.Confinement.Read, f.Confinement.Write, f.Confinement.Hide} {
		for i, path := range paths {
			paths[i] = dir.resolve(path)
		}
	}
	for i := range f.Variants {
		f.Variants[i].origin = origin{file: file, mappings: root.member("variants").children[i : i+1]}
		dir.resolveCLI(&f.Variants[i].CLI)
	}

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
			if d.is(n, "tasks", mapping) && len(f.Tasks) <= MaxTasks {
				base.origin = origin{file: file, mappings: []*node{n, defaults}}
				f.Tasks = append(f.Tasks, d.decodeEntry(n, base, dir)...)
			}
		}
	}
	return f, d.problems.err()
}

// decodeEntry returns the task that an entry of tasks is, or those of its dataset.
func (d *decoder) decodeEntry(n *node, base Task, dir folder) []Task {
	entry := Dataset{Task: base}
	d.decode(n, "", &entry)
	entry.Task.Spec.Policy = inherit(base.Spec.Policy, entry.Task.Spec.Policy)
	entry.From, entry.Clones = dir.resolve(entry.From), dir.resolve(entry.Clones)
	tasks := []Task{entry.Task}
	if entry.From != "" && d.problems == nil {
		var err error
		if tasks, err = entry.Tasks(); err != nil {
			d.problems = append(d.problems, err)
		}
	} else if entry.From == "" && (entry.Clones != "" || entry.Where != nil) {
		d.failf(n, "from", "clones and where need a file to read tasks from")
	}
	for i := range tasks {
		dir.resolveTask(&tasks[i])
	}
	return tasks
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

// folder is where a file's relative paths start.
type folder string

func (dir folder) resolve(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") {
		return filepath.Join(home, path[1:])
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(dir), path)
}

// resolveName takes what has no slash for a name.
func (dir folder) resolveName(name string) string {
	if strings.Contains(name, "/") {
		return dir.resolve(name)
	}
	return name
}

func (dir folder) resolveCLI(cli *agent.CLI) {
	cli.Path, cli.Config = dir.resolveName(cli.Path), dir.resolve(cli.Config)
}

func (dir folder) resolveTask(t *Task) {
	all := func(paths []string, resolve func(string) string) []string {
		paths = slices.Clone(paths) // the defaults' list is shared
		for i, path := range paths {
			paths[i] = resolve(path)
		}
		return paths
	}
	t.Spec.Workspace, t.SetupDir, t.VerifyDir = dir.resolve(t.Spec.Workspace), dir.resolve(t.SetupDir), dir.resolve(t.VerifyDir)
	t.Spec.AddDirs, t.Spec.Skills = all(t.Spec.AddDirs, dir.resolve), all(t.Spec.Skills, dir.resolveName)
	t.Files, t.Images = all(t.Files, dir.resolve), all(t.Images, dir.resolve)
}
