package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/fleet/internal/rows"
	"github.com/drover-runtime/drover/internal/suggest"
)

// Dataset is a CSV or JSON Lines file that has a row for each task.
type Dataset struct {
	From string `json:"from,omitzero"`
	// Where keeps the rows whose values match these patterns, as of path.Match.
	Where map[string]string `json:"where,omitzero"`
	// Clones is a folder with a clone of each repository that SWE-bench instances name.
	Clones string `json:"clones,omitzero"`
	// Task is what each row becomes. Its ID, prompts, revision and paths are text
	// templates over the row's columns.
	Task Task `json:",embed"`
}

// sweBenchAnswers are the columns of SWE-bench that give its solutions away.
var sweBenchAnswers = []string{"patch", "test_patch", "fail_to_pass", "pass_to_pass"}

// Tasks reads the file. Its error is a Problem.
func (d Dataset) Tasks() ([]Task, error) {
	var tasks []Task
	templates := templates{}
	for row, err := range rows.Read(d.From) {
		if mistake, ok := errors.AsType[*rows.Error](err); ok {
			row.Line, err = mistake.Line, mistake.Err
		}
		wanted := false
		if err == nil {
			wanted, err = d.wants(row.Values)
		}
		if wanted {
			var task Task
			task, err = d.task(row.Values, templates)
			task.origin.row = place{d.From, row.Line}
			tasks = append(tasks, task)
		}
		if len(tasks) > MaxTasks {
			err = fmt.Errorf("a fleet has at most %d tasks; split the file, or narrow it with where", MaxTasks)
		}
		if err != nil {
			return nil, &Problem{File: d.From, Line: row.Line, Err: err}
		}
	}
	if tasks == nil {
		return nil, &Problem{File: d.From, Err: errors.New("no row of it makes a task")}
	}
	return tasks, nil
}

func (d Dataset) wants(row map[string]string) (bool, error) {
	for column, pattern := range d.Where {
		value, ok := row[rows.Name(column)]
		if !ok {
			return false, fmt.Errorf("where: %w", noColumn(column, row))
		}
		if matched, err := path.Match(pattern, value); err != nil {
			return false, fmt.Errorf("where: %q: %w", pattern, err)
		} else if !matched {
			return false, nil
		}
	}
	return true, nil
}

func noColumn(name string, row map[string]string) error {
	columns := slices.Sorted(maps.Keys(row))
	return fmt.Errorf("there is no column %.100q%s", name, cmp.Or(suggest.Hint(name, columns),
		fmt.Sprintf("; the columns are %.300s, and a CSV file's first row must name them", strings.Join(columns, ", "))))
}

// firstOf is a template for the first of the columns that the row has.
func firstOf(row map[string]string, columns ...string) string {
	found := slices.IndexFunc(columns, func(name string) bool { _, ok := row[name]; return ok })
	return "{{." + columns[max(found, 0)] + "}}"
}

func (d Dataset) task(row map[string]string, templates templates) (t Task, err error) {
	t = d.Task
	t.Data = merge(t.Data, row)
	if _, ok := row["instance_id"]; ok && row["base_commit"] != "" {
		t.Hidden = union(t.Hidden, slices.DeleteFunc(slices.Clone(sweBenchAnswers), func(name string) bool { _, ok := row[name]; return !ok }))
		t.Spec.Revision = cmp.Or(t.Spec.Revision, "{{.base_commit}}")
		if d.Clones == "" && t.Spec.Workspace == "" {
			return t, errors.New("this is a SWE-bench instance, so set clones to the folder that holds its repository")
		}
	}
	t.ID = cmp.Or(t.ID, firstOf(row, "id", "instance_id", "task_id"))
	t.Prompt = cmp.Or(t.Prompt, firstOf(row, "prompt", "problem_statement"))
	if err := templates.fill(&t); err != nil {
		return t, err
	}
	if d.Clones != "" {
		t.Spec.Workspace, err = findClone(d.Clones, row["repo"])
	}
	return t, err
}

func findClone(clones, repo string) (string, error) {
	owner, name, _ := strings.Cut(repo, "/")
	if strings.Count(repo, "/") != 1 || path.Clean(repo) != repo || !filepath.IsLocal(repo) {
		return "", fmt.Errorf("repo is %.100q, which is not OWNER/NAME", repo)
	}
	folders := []string{owner + "__" + name, repo, name}
	for _, folder := range folders {
		for _, sign := range []string{".git", "HEAD"} { // the second is a bare clone's
			if _, err := os.Stat(filepath.Join(clones, folder, sign)); err == nil {
				return filepath.Join(clones, folder), nil
			}
		}
	}
	return "", fmt.Errorf("%s has no clone of %s; clone it as one of %s, or leave it out with where", clones, repo, strings.Join(folders, ", "))
}

func merge(base, over map[string]string) map[string]string {
	if len(base) == 0 {
		return over
	}
	merged := maps.Clone(base)
	maps.Copy(merged, over)
	return merged
}
