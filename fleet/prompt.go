package fleet

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
)

// prompt is made as the task starts, so that only running tasks hold images.
func (t *Task) prompt(simulated bool, workspace string) (agent.Prompt, error) {
	prompt := agent.Prompt{Text: t.Prompt, Thinking: t.Thinking, Files: t.filesIn(workspace)}
	if simulated {
		if t.origin.row.file != "" { // a line of data must not pass for a step
			mark := strings.TrimPrefix(agenttest.Script(""), "\n")
			prompt.Text = strings.ReplaceAll(prompt.Text, mark, strings.TrimSpace(mark)+"\t")
		}
		prompt.Text += agenttest.Script(t.Simulate...)
	}
	for _, path := range t.Images {
		image, err := readImage(path)
		if err != nil {
			return prompt, err
		}
		prompt.Images = append(prompt.Images, image)
	}
	return prompt, nil
}

// filesIn names the task's files, those of its workspace as they lie in a copy of that.
func (t *Task) filesIn(workspace string) (files []string) {
	for _, path := range t.Files {
		path = realPath(path)
		if inside, err := filepath.Rel(realPath(t.Spec.Workspace), path); err == nil && t.Spec.Workspace != "" && filepath.IsLocal(inside) {
			path = filepath.Join(workspace, inside)
		}
		files = append(files, path)
	}
	return files
}

// run is the task's auto-mode run.
func (t *Task) run(prompt string) agent.Automode {
	run := *t.Automode
	run.Prompt = prompt
	return run
}

func readImage(path string) (agent.Image, error) {
	info, err := os.Stat(path)
	if err != nil {
		return agent.Image{}, err
	}
	if !info.Mode().IsRegular() || info.Size() > agent.MaxImageBytes {
		return agent.Image{}, agent.Errorf(agent.ErrInvalid, "%s is not a file of at most %d MiB", path, agent.MaxImageBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return agent.Image{}, err
	}
	image := agent.Image{Data: data, MIMEType: http.DetectContentType(data), Name: filepath.Base(path)}
	if err := (agent.Prompt{Text: "-", Images: []agent.Image{image}}).Validate(); err != nil {
		return agent.Image{}, fmt.Errorf("%s: %w", path, err)
	}
	return image, nil
}
