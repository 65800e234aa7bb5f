// Package sample keeps a small fleet busy on the simulator, so that the console
// has something to show.
package sample

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/runtime"
)

// rounds bounds what a forgotten server writes to disk.
const rounds = 100

// member is one session of the sample.
type member struct {
	spec   agent.Spec
	prompt string
	steps  []string
	// rest is about how long it waits before doing its work again. Zero means never.
	rest time.Duration
	// iterations makes the work an auto-mode run.
	iterations int
}

// Run makes the sample's sessions, or takes up those of an earlier Run, and
// prompts them until ctx ends. The tenant's CLI must be the simulator. A session
// that someone stops or deletes is left alone.
func Run(ctx context.Context, tenant *runtime.Tenant) error {
	var work sync.WaitGroup
	failures := make([]error, len(fleet))
	for i, m := range fleet {
		work.Go(func() {
			err := m.live(ctx, tenant)
			if ctx.Err() == nil && !errors.Is(err, agent.ErrStopped) && !errors.Is(err, agent.ErrParked) && !errors.Is(err, agent.ErrNotFound) {
				failures[i] = err
			}
		})
	}
	work.Wait()
	return errors.Join(failures...)
}

func (m member) live(ctx context.Context, tenant *runtime.Tenant) error {
	m.spec.Name = "sample/" + m.spec.Name
	m.spec.Key = m.spec.Name
	session, err := tenant.Create(ctx, m.spec)
	if err != nil {
		return err
	}
	for range rounds {
		if err := m.work(ctx, session); err != nil || m.rest == 0 {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(m.rest/2 + rand.N(m.rest)):
		}
	}
	return nil
}

// work does one round, unless the session is busy already.
func (m member) work(ctx context.Context, session *runtime.Session) error {
	if info, err := session.Info(ctx); err != nil || info.Turn != 0 || info.Queued+info.Pending > 0 {
		return err
	}
	text := m.prompt + agenttest.Script(m.steps...)
	if m.iterations > 0 {
		_, err := session.Automode().Start(ctx, agent.Automode{Prompt: text, MaxIterations: m.iterations})
		if errors.Is(err, agent.ErrConflict) { // someone has paused the last run
			return nil
		}
		return err
	}
	turn, err := session.Prompt(ctx, text)
	if err != nil {
		return err
	}
	if info, err := turn.Wait(ctx); !info.Status.Done() {
		return err
	}
	return nil
}
