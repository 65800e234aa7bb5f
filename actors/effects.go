package actors

import (
	"fmt"

	"github.com/drover-runtime/drover/agent/autohand"
	"github.com/drover-runtime/drover/internal/review"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/internal/workspace"
)

// bind ties an effect to the process and state of this moment. What it returns
// runs on the store's goroutine, after the commit, and must not block.
func (a *sessionActor) bind(effect session.Effect) func() {
	p := a.process
	call := func(send func(*autohand.Client) autohand.Sent) func() {
		return func() { p.call(send, nil) }
	}
	switch e := effect.(type) {
	case session.Launch:
		var begin func()
		a.process, begin = a.processFor(e)
		return begin
	case session.End:
		return p.end
	case session.Kill:
		return p.kill
	case session.SendPrompt:
		return func() { p.prompt(e) }
	case session.SendAbort:
		return call((*autohand.Client).Abort)
	case session.Acknowledge:
		return call(func(c *autohand.Client) autohand.Sent { return c.Acknowledge(e.Kind, e.RequestID) })
	case session.Answer:
		return func() { p.answer(e) }
	case session.WriteThrough:
		return func() { p.enqueue(func() { p.sent(e.Number, p.client.Numbered(e.Number).WriteThrough(e.BatchID)) }) }
	case session.DiscardChanges:
		return call(func(c *autohand.Client) autohand.Sent { return c.DiscardChanges(e.BatchID) })
	case session.Invoke:
		return func() { a.tenant.system.work.run(func() { p.invoke(e) }) }
	case session.JudgeStep:
		return func() { a.tenant.system.work.run(func() { p.judgeStep(e) }) }
	case session.Checkpoint:
		made := workspace.Made{Folder: a.folder()}
		return a.job(func() session.Input {
			name, err := made.Checkpoint(a.tenant.system.ctx)
			if err != nil {
				return session.Checkpointed{Error: err.Error()}
			}
			return session.Checkpointed{Name: name}
		})
	case session.Consult:
		return func() { a.tenant.system.work.run(func() { a.tenant.consult(e) }) }
	case session.PrepareReview:
		return a.reviewJob(func(files []review.File, _ string) session.Input {
			ready := session.ReviewReady{}
			for _, file := range files {
				ready.Changes = append(ready.Changes, file.Change())
			}
			return ready
		})
	case session.ApplyChanges:
		secured := a.checkpointWait()
		return a.reviewJob(func(files []review.File, workspace string) session.Input {
			if !secured() {
				return nil // the review is resumed when the session is next loaded
			}
			applied := session.ChangesApplied{Conflicts: map[string]string{}}
			err := a.tenant.Confined([]string{workspace}, func() error {
				applied.Conflicts = review.Apply(files, e.Selected, workspace)
				return nil
			})
			for i := 0; err != nil && i < len(files); i++ {
				applied.Conflicts[files[i].ID] = err.Error()
			}
			return applied
		})
	}
	panic(fmt.Sprintf("no way to perform %T", effect))
}

// job returns an effect that works off the actor, and answers with an input.
func (a *sessionActor) job(work func() session.Input) func() {
	a.busy++
	send := a.mailbox()
	return func() { a.tenant.system.work.run(func() { send(delivery{input: work(), job: true}) }) }
}

func (a *sessionActor) reviewJob(work func(files []review.File, workspace string) session.Input) func() {
	workspace := a.state.Info.Workspace
	return a.job(func() session.Input {
		staged, err := a.tenant.Store.Staged(a.id)
		if err != nil {
			a.log().Error("cannot read the staged edits; the review resumes when the host restarts", "error", err)
			return nil
		}
		return work(review.Files(staged, workspace), workspace)
	})
}
