package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet/internal/rows"
)

const maxVariantName = 64

func (c checker) matrix(f *Fleet) {
	switch cells := len(f.Tasks) * len(f.variants()); {
	case len(f.Variants) > MaxVariants:
		c.check("variants", "", fmt.Errorf("a fleet has at most %d", MaxVariants))
		return
	case f.Repeats < 0 || f.repeats() > MaxTrials/cells:
		c.check("repeats", "", fmt.Errorf("tasks, variants and repeats must make between 1 and %d trials", MaxTrials))
	case f.TokenBudget < 0:
		c.check("token_budget", "", errors.New("it cannot be negative"))
	}
	for i, v := range f.Variants {
		c := v.checker(c.problems)
		if !validID.MatchString(v.Name) || len(v.Name) > maxVariantName {
			c.check("name", "", fmt.Errorf("every variant needs one, of at most %d letters, digits, dots, dashes and underscores", maxVariantName))
		} else if slices.ContainsFunc(f.Variants[:i], func(other Variant) bool { return strings.EqualFold(other.Name, v.Name) }) {
			c.check("name", "", fmt.Errorf("two variants are named %q", v.Name))
		}
		c.cli(v.CLI)
		c.check("thinking", "", agent.Prompt{Text: "-", Thinking: v.Thinking}.Validate())
		if v.Thinking != "" && slices.ContainsFunc(f.Tasks, func(t Task) bool { return t.Automode != nil }) {
			c.check("thinking", "", errors.New("it does not go with a task's automode"))
		}
		c.session(agent.Spec{Model: v.Model, SystemPrompt: v.SystemPrompt, AppendSystemPrompt: v.AppendSystemPrompt, Policy: v.Policy})
	}
}

func (c checker) commands(t *Task) {
	if min(t.Timeout, t.SetupTimeout, t.VerifyTimeout, t.RetryDelay) < 0 {
		c.check("timeout", "", errors.New("a task's times cannot be negative"))
	}
	if t.Retries > MaxRetries {
		c.check("retries", "", fmt.Errorf("must be at most %d", MaxRetries))
	}
	c.command(t.setup(), t)
	c.command(t.verifier(), t)
	for _, step := range t.Simulate {
		if line := strings.TrimSpace(step); line == "" || strings.Contains(line, "\n") {
			c.check("simulate", step, errors.New(`a step is one line; for a line break in its text, write \n outside double quotes`))
		} else {
			c.check("simulate", step, agenttest.CheckScript(step))
		}
	}
}

func (c checker) command(command command, t *Task) {
	if command.line != "" && strings.TrimSpace(command.line) == "" || strings.ContainsRune(command.line, 0) {
		c.check(command.key, "", errors.New("this is not a shell command"))
	}
	if command.dir != "" {
		c.check(command.key+"_dir", "", c.explainPath(checkFolder(command.dir)))
	}
	// An unset variable reads as empty, and could turn every answer wrong.
	for _, column := range slices.Sorted(maps.Keys(t.Data)) {
		name := variable(column)
		switch _, given := command.data[column]; {
		case !given && (command.mentions(name) || command.mentions(name+fileSuffix)):
			c.check(command.key, "", fmt.Errorf("the column %q is hidden, so only verify is given it", column))
		case command.mentions(name) && !fitsVariable(t.Data[column]):
			c.check(command.key, "", fmt.Errorf(`%s is over %d KiB or holds a NUL; read it from "$%s"`, name, maxVariable>>10, name+fileSuffix))
		}
	}
	if t.origin.row.file == "" {
		return
	}
	for _, name := range variableName.FindAllString(command.line, -1) {
		column := rows.Name(strings.TrimPrefix(name, "TASK_"))
		if !t.has(column) && !t.has(strings.TrimSuffix(column, "_file")) {
			c.check(command.key, "", fmt.Errorf("%s: %w", name, noColumn(column, t.Data)))
		}
	}
}

func (t *Task) has(column string) bool {
	for name := range t.Data {
		if rows.Name(name) == rows.Name(column) {
			return true
		}
	}
	return false
}
