package fleet

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"text/template"

	"github.com/drover-runtime/drover/fleet/internal/rows"
)

// templates parses each text of a dataset once.
type templates map[string]*template.Template

var (
	missingKey  = regexp.MustCompile(`no entry for key "(.*)"`)
	placeholder = regexp.MustCompile(`\{\{-?\s*\.?(\w+)`)
)

// fill puts a task's data into its texts. Commands are never among them.
func (ts templates) fill(t *Task) error {
	t.Files, t.Images = slices.Clone(t.Files), slices.Clone(t.Images)
	type field struct {
		key  string
		text *string
	}
	texts := []field{{"prompt", &t.Prompt}, {"system_prompt", &t.Spec.SystemPrompt}, {"append_system_prompt", &t.Spec.AppendSystemPrompt}}
	names := []field{{"id", &t.ID}, {"revision", &t.Spec.Revision}, {"workspace", &t.Spec.Workspace}, {"setup_dir", &t.SetupDir}, {"verify_dir", &t.VerifyDir}}
	for i := range t.Files {
		names = append(names, field{"files", &t.Files[i]})
	}
	for i := range t.Images {
		names = append(names, field{"images", &t.Images[i]})
	}
	visible := t.visibleData()
	for i, f := range slices.Concat(names, texts) {
		if !strings.Contains(*f.text, "{{") {
			continue
		}
		filled, err := ts.render(*f.text, visible, t)
		if err == nil && i < len(names) {
			if filled = strings.TrimSpace(filled); filled == "" {
				err = fmt.Errorf("%s is empty in this row", *f.text)
			} else if climbs(filled) > climbs(*f.text) {
				err = fmt.Errorf("%.200q has a .. that comes from the data", filled)
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.key, err)
		}
		*f.text = filled
	}
	for _, match := range placeholder.FindAllStringSubmatch(t.Setup+"\n"+t.Verify, -1) {
		if _, isColumn := t.Data[match[1]]; isColumn {
			return fmt.Errorf(`setup and verify are not templates, so that data cannot become shell code; write "$%s"`, variable(match[1]))
		}
	}
	return nil
}

func climbs(path string) (count int) {
	for part := range strings.SplitSeq(path, "/") {
		if part == ".." {
			count++
		}
	}
	return count
}

func (ts templates) render(text string, visible map[string]string, t *Task) (string, error) {
	if ts[text] == nil {
		parsed, err := template.New("").Option("missingkey=error").Parse(text)
		if err != nil {
			return "", fmt.Errorf(`%w; a column is written {{.name}}, and two braces {{"{{"}}`, err)
		}
		ts[text] = parsed
	}
	var filled strings.Builder
	err := ts[text].Execute(&filled, visible)
	if err == nil {
		return filled.String(), nil
	}
	switch missing := missingKey.FindStringSubmatch(err.Error()); {
	case missing == nil:
		return "", err
	case t.hides(missing[1]):
		return "", fmt.Errorf("the column %q is hidden, so only verify is given it", missing[1])
	default:
		return "", noColumn(missing[1], t.Data)
	}
}

func (t *Task) hides(column string) bool {
	return slices.ContainsFunc(t.Hidden, func(hidden string) bool { return rows.Name(hidden) == rows.Name(column) })
}

// visibleData is what may reach the agent.
func (t *Task) visibleData() map[string]string {
	visible := map[string]string{}
	for name, value := range t.Data {
		if !t.hides(name) {
			visible[name] = value
		}
	}
	return visible
}
