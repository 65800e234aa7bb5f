package fleet

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/drover-runtime/drover/agent"
)

// DefaultVariant names the one variant of a fleet that lists none.
const DefaultVariant = "default"

// Variant is one way to run every task. What it sets takes the place of the
// task's or the fleet's.
type Variant struct {
	Name string `json:"name"`
	// CLI is laid over the fleet's. Flags and variables add up.
	CLI                agent.CLI `json:",embed"`
	Profile            string    `json:"profile,omitzero"`
	Model              string    `json:"model,omitzero"`
	Thinking           string    `json:"thinking,omitzero"`
	SystemPrompt       string    `json:"system_prompt,omitzero"`
	AppendSystemPrompt string    `json:"append_system_prompt,omitzero"`
	// Policy is laid over each task's, key by key. Denials add up.
	Policy agent.Policy `json:"policy,omitzero"`

	origin origin
}

func (f *Fleet) variants() []Variant {
	if len(f.Variants) == 0 {
		return []Variant{{Name: DefaultVariant}}
	}
	return f.Variants
}

func (f *Fleet) repeats() int { return max(f.Repeats, 1) }

func (f *Fleet) profile(v *Variant) string { return cmp.Or(v.Profile, f.Profile) }

// cli is how a variant runs the CLI.
func (f *Fleet) cli(v *Variant) agent.CLI {
	cli, own := f.CLI, v.CLI
	cli.Env, cli.PassEnv = merge(cli.Env, own.Env), union(cli.PassEnv, own.PassEnv)
	if f.simulated {
		return cli
	}
	cli.Path, cli.Args = cmp.Or(own.Path, cli.Path), slices.Concat(cli.Args, own.Args)
	if own.Wrapper != nil {
		cli.Wrapper = own.Wrapper
	}
	if own.Config != "" || own.ConfigJSON != nil {
		cli.Config, cli.ConfigJSON = own.Config, own.ConfigJSON
	}
	return cli
}

// under returns a task as a variant runs it.
func (f *Fleet) under(v *Variant, t Task) *Task {
	spec := &t.Spec
	spec.Model, t.Thinking = cmp.Or(v.Model, spec.Model), cmp.Or(v.Thinking, t.Thinking)
	spec.SystemPrompt, spec.AppendSystemPrompt = cmp.Or(v.SystemPrompt, spec.SystemPrompt), cmp.Or(v.AppendSystemPrompt, spec.AppendSystemPrompt)
	rules := spec.Policy
	for field, value := range reflect.ValueOf(v.Policy).Fields() {
		if !value.IsZero() {
			reflect.ValueOf(&rules).Elem().FieldByIndex(field.Index).Set(value)
		}
	}
	spec.Policy = inherit(spec.Policy, rules)
	// In place, one trial would find the answer of another.
	if fresh := spec.Revision != "" || len(f.Variants) > 1 || f.Repeats > 1; fresh && spec.Workspace != "" && spec.Isolation == agent.InPlace {
		spec.Isolation = agent.Copy
	}
	return &t
}
