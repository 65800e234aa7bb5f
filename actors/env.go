package actors

import (
	"cmp"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/policy"
	"github.com/drover-runtime/drover/store"
)

var catalog = autohand.Catalog()

// sessionEnv answers the state machine's questions.
type sessionEnv struct {
	actor        *sessionActor
	own, ceiling compiledPolicy
}

// compiledPolicy keeps the rules of the policy that it last saw.
type compiledPolicy struct {
	source agent.Policy
	rules  *policy.Rules
	err    error
}

func (c *compiledPolicy) evaluate(source agent.Policy, workspace string, call agent.ToolCall, situation policy.Situation) agent.Verdict {
	if c.rules == nil || !reflect.DeepEqual(c.source, source) {
		c.source = source
		c.rules, c.err = policy.Compile(source, catalog, workspace)
	}
	if c.err != nil {
		return agent.Verdict{Action: agent.Deny, Rule: "invalid policy", Reason: c.err.Error()}
	}
	return c.rules.Evaluate(call, situation)
}

func (*sessionEnv) NewID() string { return NewID("apr_") }

func (e *sessionEnv) HoldTimeout() time.Duration { return e.actor.tenant.system.config.HoldTimeout }

func (e *sessionEnv) IdleTimeout() time.Duration { return e.actor.tenant.system.config.IdleTimeout }

func (a *sessionActor) folder() string { return a.tenant.Folder(a.state.Dir) }

func (a *sessionActor) home() autohand.Home { return HomeIn(a.folder()) }

// judgeFolder keeps a request for a folder from undoing confinement.
func (e *sessionEnv) judgeFolder(dir string, verdict agent.Verdict) agent.Verdict {
	tenant, refusal := e.actor.tenant, ""
	if path, err := filepath.EvalSymlinks(dir); err != nil || path != dir {
		refusal = "it is not the real path of a folder"
	} else if err := tenant.CheckFolder(path); err != nil {
		refusal = err.Error()
	} else if tenant.system.config.Confinement != nil && verdict.Action == agent.Allow && !strings.HasPrefix(verdict.Rule, "allow: ") {
		refusal = "a confined agent is given a folder only by a person, an allow rule or add_dirs"
	}
	if refusal != "" {
		return agent.Verdict{Action: agent.Deny, Rule: "confinement", Reason: refusal}
	}
	return verdict
}

func (e *sessionEnv) Describe(request agent.HookPermissionRequest) agent.ToolCall {
	return e.actor.home().Describe(request, e.actor.state.Info.Workspace)
}

func (e *sessionEnv) Judge(call agent.ToolCall, now time.Time) agent.Verdict {
	info := &e.actor.state.Info
	situation := policy.Situation{AddDirs: info.Spec.AddDirs, YoloLapsed: !info.YoloUntil.IsZero() && !now.Before(info.YoloUntil)}
	verdict := e.own.evaluate(info.Spec.Policy, info.Workspace, call, situation)
	if ceiling := e.actor.tenant.Settings().Ceiling; ceiling != nil {
		bound := e.ceiling.evaluate(*ceiling, info.Workspace, call, policy.Situation{AddDirs: info.Spec.AddDirs})
		bound.Rule = "ceiling, " + bound.Rule
		verdict = policy.Stricter(verdict, bound)
	}
	if call.Class == agent.ClassDirectory && verdict.Action != agent.Deny {
		verdict = e.judgeFolder(call.Writes[0], verdict)
	}
	if verdict.Action == agent.Deny {
		return verdict
	}
	if info.Spec.PlanMode && call.Class != agent.ClassRead && call.Class != agent.ClassInternal && call.Class != agent.ClassWeb {
		// The agent can take the CLI out of plan mode by itself.
		return agent.Verdict{Action: agent.Deny, Rule: "plan mode", Reason: "nothing is changed while planning"}
	}
	subject := policy.Subject(call, info.Workspace)
	grants, err := e.actor.tenant.Store.FindGrants(
		e.grant(subject, agent.ScopeSession).ID, e.grant(subject, agent.ScopeProject).ID, e.grant(subject, agent.ScopeTenant).ID)
	if err != nil {
		return agent.Verdict{Action: agent.Deny, Rule: "store", Reason: err.Error()}
	}
	for _, grant := range grants {
		remembered := agent.Verdict{Action: grant.Action, Rule: "grant: " + grant.ID, Reason: "remembered for the " + string(grant.Scope)}
		if grant.Action == agent.Deny {
			return remembered
		}
		if verdict.Action == agent.Ask {
			verdict = remembered
		}
	}
	return verdict
}

func (e *sessionEnv) Grant(call agent.ToolCall, scope agent.Scope) agent.Grant {
	return e.grant(policy.Subject(call, e.actor.state.Info.Workspace), scope)
}

func (e *sessionEnv) grant(subject string, scope agent.Scope) agent.Grant {
	info, owner := &e.actor.state.Info, ""
	switch scope {
	case agent.ScopeSession:
		owner = info.ID
	case agent.ScopeProject:
		owner = cmp.Or(info.Spec.Workspace, info.ID) // a scratch folder's path changes with a move
	}
	return agent.Grant{ID: store.GrantID(scope, owner, subject), Scope: scope, Owner: owner, Subject: subject}
}
