package server

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
)

// streams are the requests that may outlast the credential that let them in.
type streams struct {
	mu       sync.Mutex
	open     map[*stream]struct{}
	byTenant map[string]int
}

type stream struct {
	who     api.Identity
	request *http.Request
	end     context.CancelCauseFunc
}

// hold returns a context that also ends with the caller's credential, and with the server.
func (s *Server) hold(c call) (ctx context.Context, release func(), err error) {
	if c.peer { // the node that let it in counts and rechecks it
		ctx, release = either(c, s.alive, func() error { return context.Cause(s.alive) })
		return ctx, release, nil
	}
	all := &s.streams
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byTenant[c.Tenant] >= s.config.MaxStreams {
		return nil, nil, agent.Errorf(agent.ErrQuota, "tenant %s has %d streams open, which is the limit", c.Tenant, s.config.MaxStreams)
	}
	if all.open == nil {
		all.open, all.byTenant = map[*stream]struct{}{}, map[string]int{}
	}
	ctx, end := context.WithCancelCause(c.Context)
	one := &stream{c.Identity, c.request, end}
	all.open[one] = struct{}{}
	all.byTenant[c.Tenant]++
	unlink := context.AfterFunc(s.alive, func() { end(context.Cause(s.alive)) })
	uncount := s.observer.Stream(c.tenant)
	return ctx, func() {
		unlink()
		uncount()
		end(nil)
		all.mu.Lock()
		defer all.mu.Unlock()
		delete(all.open, one)
		if all.byTenant[c.Tenant]--; all.byTenant[c.Tenant] == 0 {
			delete(all.byTenant, c.Tenant)
		}
	}, nil
}

// either returns a context that also ends with another.
func either(ctx, other context.Context, why func() error) (_ context.Context, release func()) {
	ctx, end := context.WithCancelCause(ctx)
	unlink := context.AfterFunc(other, func() { end(why()) })
	return ctx, func() {
		unlink()
		end(nil)
	}
}

// Recheck authenticates every open stream again, now, and ends those that fail.
// Call it after taking a credential away.
func (s *Server) Recheck() {
	s.streams.mu.Lock()
	open := slices.Collect(maps.Keys(s.streams.open))
	s.streams.mu.Unlock()
	for _, one := range open {
		// Bounded, so that one answer that never comes does not keep the rest open.
		ctx, cancel := context.WithTimeout(one.request.Context(), s.config.Patience)
		who, err := s.config.Authenticate(one.request.Clone(ctx))
		cancel()
		if err == nil && (who.Tenant != one.who.Tenant || !who.Role.Includes(one.who.Role)) {
			err = agent.Errorf(api.ErrUnauthenticated, "your rights have changed; connect again")
		}
		if err != nil {
			one.end(err)
		}
	}
}

// maxWait bounds the wait parameter.
const maxWait = 10 * time.Minute

var errWaited = errors.New("the wait is over")

// await reads something, after waiting for at most so long until it is done.
// That it failed, or is not done yet, is in the answer and is no error.
func await[T any](s *Server, c call, patience duration, wait, read func(context.Context) (T, error)) (result T, err error) {
	if patience.Duration > maxWait {
		return result, agent.Errorf(agent.ErrInvalid, "wait is at most %s; ask again, or follow the events", maxWait)
	}
	if patience.Duration > 0 {
		ctx, release, err := s.hold(c)
		if err != nil {
			return result, err
		}
		defer release()
		bounded, cancel := context.WithTimeoutCause(ctx, patience.Duration, errWaited)
		defer cancel()
		if _, err := wait(bounded); ctx.Err() != nil {
			return result, context.Cause(ctx)
		} else if errors.Is(err, agent.ErrParked) {
			return result, err
		}
	}
	return read(c)
}
