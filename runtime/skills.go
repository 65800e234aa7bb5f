package runtime

import (
	"cmp"
	"context"
	"errors"

	"github.com/drover-runtime/drover/actors"
	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/custody"
)

// Library is the skills that a tenant's sessions can install by name. The default
// tenant also has those in the user's own Autohand home.
type Library struct{ tenant *Tenant }

// Library returns the tenant's skills.
func (t *Tenant) Library() Library { return Library{t} }

func (l Library) folder() autohand.Skills { return autohand.ShelfAt(l.tenant.actors.Dir()).Skills() }

// Put adds a skill from its SKILL.md, such as a generated one that has been reviewed.
func (l Library) Put(ctx context.Context, content string) (agent.Skill, error) {
	bundle, err := autohand.NewBundle(content)
	if cluster := l.tenant.runtime.config.Custodian; err == nil && cluster != nil {
		err = cluster.Share(ctx, l.tenant.actors, custody.Skill, bundle.Name, []byte(bundle.Content))
	} else if err == nil {
		err = l.folder().Put(bundle)
	}
	return bundle.Skill, err
}

// List returns the skills that were Put.
func (l Library) List(context.Context) ([]agent.Skill, error) { return l.folder().List(), nil }

// Remove takes a skill out. Sessions that have installed it keep it.
func (l Library) Remove(ctx context.Context, name string) error {
	cluster := l.tenant.runtime.config.Custodian
	if _, err := l.folder().Get(name); err != nil || cluster == nil {
		return l.folder().Remove(name)
	}
	return cluster.Share(ctx, l.tenant.actors, custody.Skill, name, nil)
}

func (l Library) install(home autohand.Home, reference string) (agent.Skill, error) {
	var bundle autohand.Bundle
	var err error
	if isPath(reference) {
		bundle, err = autohand.ReadBundle(reference)
	} else if bundle, err = l.folder().Get(reference); errors.Is(err, agent.ErrNotFound) && l.tenant.store.Name == DefaultTenant {
		bundle, err = autohand.ShelfAt(autohand.UserHome()).Skills().Get(reference)
	}
	if err == nil {
		err = home.Shelf().Skills().Put(bundle)
	}
	return bundle.Skill, err
}

// Skills is the skills in one session's home, which no other session sees.
type Skills struct{ session *Session }

// Skills returns the session's skills.
func (s *Session) Skills() Skills { return Skills{s} }

// Install copies a skill into the home, for the next turn. The reference is a
// name in the tenant's Library, or a path, which has a slash.
func (s Skills) Install(ctx context.Context, reference string) (agent.Skill, error) {
	view, err := s.session.view(ctx)
	if err := cmp.Or(localOnly(ctx, isPath(reference), "a skill's path"), err); err != nil {
		return agent.Skill{}, err
	}
	skill, err := s.session.tenant.Library().install(view.Home, reference)
	if err == nil {
		err = s.session.configure(ctx, true, func(*agent.Spec) {})
	}
	return skill, err
}

// List returns the skills in the home. It starts no process.
func (s Skills) List(ctx context.Context) ([]agent.Skill, error) {
	view, err := s.session.view(ctx)
	if err != nil {
		return nil, err
	}
	return masked(s.session.tenant, view.Home.Shelf().Skills().List(), nil)
}

// Recommend asks the model which skills the project needs. The CLI fetches
// Autohand's public list of skills for it. Like Update and Generate, it needs an
// idle session, and reports agent.LearnProgress events.
func (s Skills) Recommend(ctx context.Context, deep bool) (agent.SkillAdvice, error) {
	return slowCall(ctx, s.session, false, func(ctx context.Context, v actors.View) (agent.SkillAdvice, error) {
		return v.Client.RecommendSkills(ctx, deep)
	})
}

// Update generates anew the generated skills that the project has outgrown.
func (s Skills) Update(ctx context.Context) ([]agent.SkillUpdate, error) {
	return slowCall(ctx, s.session, true, func(ctx context.Context, v actors.View) ([]agent.SkillUpdate, error) {
		return v.Client.UpdateSkills(ctx)
	})
}

// Generate has the model write a skill for the project. With SkillScopeUser it
// stays in this session's home until it is given to Library.Put.
func (s Skills) Generate(ctx context.Context, scope agent.SkillScope) (agent.Skill, error) {
	if scope != agent.SkillScopeUser && scope != agent.SkillScopeProject {
		return agent.Skill{}, agent.Errorf(agent.ErrInvalid, "scope is %.40q; use user or project", scope)
	}
	return slowCall(ctx, s.session, true, func(ctx context.Context, v actors.View) (agent.Skill, error) {
		name, err := v.Client.GenerateSkill(ctx, scope)
		if err != nil {
			return agent.Skill{}, err
		}
		folder := v.Home.Shelf().Skills()
		if scope == agent.SkillScopeProject {
			folder = autohand.ProjectSkills(v.Info.Workspace)
		}
		var bundle autohand.Bundle
		err = s.session.tenant.actors.Confined([]string{v.Home.Dir, v.Info.Workspace}, func() (err error) { bundle, err = folder.Get(name); return err })
		return bundle.Skill, err
	})
}
