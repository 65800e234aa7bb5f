package fleet

import (
	"reflect"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/yamlfile"
)

// Load reads and validates a fleet file. In the result, the defaults have been
// applied and paths are absolute. Its errors are Problems.
func Load(path string) (*Fleet, error) {
	root, dir, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	f, err := decodeFleet(path, dir, root)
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
	root, _, err := yamlfile.Read(path)
	if err != nil {
		return agent.Policy{}, err
	}
	if root.Member("policy") == nil {
		inner := *root
		inner.Key = "policy"
		root = &yamlfile.Node{Kind: yamlfile.Mapping, Line: root.Line, Children: []*yamlfile.Node{&inner}}
	}
	var rules agent.Policy
	d := yamlfile.Decoder{File: path, Dialect: dialect}
	if d.DecodeFields(root, "", yamlfile.Fields{"policy": &rules}); d.Problems == nil {
		checker{problems: &d.Problems, origin: origin{file: path, mappings: []*yamlfile.Node{root}}}.policy(rules)
	}
	return rules, d.Problems.Err()
}

func decodeFleet(file string, dir yamlfile.Folder, root *yamlfile.Node) (*Fleet, error) {
	f, d := &Fleet{origin: origin{file: file, mappings: []*yamlfile.Node{root}}}, yamlfile.Decoder{File: file, Dialect: dialect}
	defaults, tasks := &yamlfile.Node{Kind: yamlfile.Null}, &yamlfile.Node{Kind: yamlfile.Null}
	known := d.FieldsOf(reflect.ValueOf(f).Elem())
	known["defaults"], known["tasks"] = &defaults, &tasks
	d.DecodeFields(root, "", known)
	f.CLI = dir.CLI(f.CLI)
	for _, paths := range [][]string{f.Confinement.Read, f.Confinement.Write, f.Confinement.Hide} {
		for i, path := range paths {
			paths[i] = dir.Path(path)
		}
	}
	for i := range f.Variants {
		f.Variants[i].origin = origin{file: file, mappings: root.Member("variants").Children[i : i+1]}
		f.Variants[i].CLI = dir.CLI(f.Variants[i].CLI)
	}

	var base Task
	if d.Is(defaults, "defaults", yamlfile.Mapping) {
		d.Decode(defaults, "", &base)
	}
	if id := defaults.Member("id"); id != nil {
		d.Failf(id, "id", "tasks cannot share an id, so it has no default")
	}
	switch {
	case !d.Is(tasks, "tasks", yamlfile.Sequence):
	case defaults.Weight*len(tasks.Children) > yamlfile.MaxWeight:
		d.Failf(defaults, "defaults", "given to every task, they expand to more than %d values", yamlfile.MaxWeight)
	default:
		for _, n := range tasks.Children[:min(len(tasks.Children), MaxTasks+1)] {
			if d.Is(n, "tasks", yamlfile.Mapping) && len(f.Tasks) <= MaxTasks {
				base.origin = origin{file: file, mappings: []*yamlfile.Node{n, defaults}}
				f.Tasks = append(f.Tasks, decodeEntry(&d, n, base, dir)...)
			}
		}
	}
	return f, d.Problems.Err()
}

// decodeEntry returns the task that an entry of tasks is, or those of its dataset.
func decodeEntry(d *yamlfile.Decoder, n *yamlfile.Node, base Task, dir yamlfile.Folder) []Task {
	entry := Dataset{Task: base}
	d.Decode(n, "", &entry)
	entry.Task.Spec.Policy = inherit(base.Spec.Policy, entry.Task.Spec.Policy)
	entry.From, entry.Clones = dir.Path(entry.From), dir.Path(entry.Clones)
	tasks := []Task{entry.Task}
	if entry.From != "" && d.Problems == nil {
		var err error
		if tasks, err = entry.Tasks(); err != nil {
			d.Problems = append(d.Problems, err)
		}
	} else if entry.From == "" && (entry.Clones != "" || entry.Where != nil) {
		d.Failf(n, "from", "clones and where need a file to read tasks from")
	}
	for i := range tasks {
		resolveTask(dir, &tasks[i])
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

func resolveTask(dir yamlfile.Folder, t *Task) {
	t.Spec.Workspace, t.SetupDir, t.VerifyDir = dir.Path(t.Spec.Workspace), dir.Path(t.SetupDir), dir.Path(t.VerifyDir)
	t.Spec.AddDirs, t.Spec.Skills = dir.Paths(t.Spec.AddDirs), dir.Names(t.Spec.Skills)
	t.Files, t.Images = dir.Paths(t.Files), dir.Paths(t.Images)
}
