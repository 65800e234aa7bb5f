package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// DefaultPatience outlasts a server's restart, and a cluster's failover.
const DefaultPatience = 2 * time.Minute

// Server is where a run's sessions run, in place of a runtime of its own.
type Server struct {
	// Client has an admin's token. Plan does without one.
	Client *client.Client
	// Patience is how long a request is repeated while the server, or the node that
	// it needs, gives no answer. The default is DefaultPatience.
	Patience time.Duration
	// OnWait is told why requests are held up, at most every ten seconds.
	OnWait func(error)
}

// How long one request may go unanswered. The second is for those that run git.
const (
	answerPatience = 2 * time.Minute
	gitPatience    = 5 * time.Minute
)

// link repeats requests to a server.
type link struct {
	server *Server
	// down is set from when a request has run out of patience until another is
	// answered, so that the rest do not each wait as long again.
	down atomic.Bool

	telling sync.Mutex
	told    time.Time
}

func isAny(err error, codes ...agent.Code) bool {
	return slices.ContainsFunc(codes, func(code agent.Code) bool { return errors.Is(err, code) })
}

// passing reports an error that may go by itself. The request may have taken effect.
func passing(err error) bool {
	return isAny(err, client.ErrUnreachable, agent.ErrUnavailable, agent.ErrClosed)
}

// cutOff reports that no later trial would get through to the server either.
func cutOff(err error) bool { return isAny(err, client.ErrUnreachable, api.ErrUnauthenticated) }

// persist makes a request that is safe to repeat. It waits out a quota for as long as ctx lasts.
func (l *link) persist(ctx context.Context, try func() error) error {
	var failing time.Time
	for pause := 25 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 2*time.Second) {
		err := try()
		unreachable, wait := errors.Is(err, client.ErrUnreachable), pause+rand.N(pause)
		if !unreachable && ctx.Err() == nil {
			l.down.Store(false)
		}
		switch {
		case isAny(err, agent.ErrQuota, agent.ErrQueueFull):
			failing, wait = time.Time{}, max(wait, min(agent.FaultOf(err).RetryAfter, time.Minute))
		case !passing(err):
			return err
		case l.down.Load(), !failing.IsZero() && time.Since(failing) > cmp.Or(l.server.Patience, DefaultPatience):
			l.down.Store(unreachable)
			return err
		case failing.IsZero():
			failing = time.Now()
		}
		l.tell(err)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (l *link) tell(why error) {
	l.telling.Lock()
	defer l.telling.Unlock()
	if l.server.OnWait != nil && time.Since(l.told) > 10*time.Second {
		l.told = time.Now()
		l.server.OnWait(why)
	}
}

// within gives up on a server that has taken a request and says nothing.
func within(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the server is %w: it gave no answer within %s", client.ErrUnreachable, limit))
	defer cancel()
	return request(ctx)
}

func (l *link) call(ctx context.Context, limit time.Duration, request func(context.Context) error) error {
	return l.persist(ctx, func() error { return within(ctx, limit, request) })
}

func fetch[T any](ctx context.Context, l *link, request func(context.Context) (T, error)) (result T, err error) {
	err = l.call(ctx, answerPatience, func(ctx context.Context) (err error) {
		result, err = request(ctx)
		return err
	})
	return result, err
}
