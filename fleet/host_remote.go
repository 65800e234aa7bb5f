package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/store"
)

// seedFile is what a data directory's tag is made from.
const seedFile = "server-seed"

// remoteHost runs sessions on a server.
type remoteHost struct {
	*runner
	link
	lock  *store.Store
	packs packs
	// tag is in the name and the key of each session that this data directory has
	// made. A copy of the directory has another, and so leaves them alone.
	tag string
	// usedBefore is whether an earlier run may have left sessions, and littered whether this one has.
	usedBefore bool
	littered   atomic.Bool
}

func openRemote(r *runner) (host, error) {
	lock, err := store.Open(r.dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return nil, err
	}
	h := &remoteHost{runner: r, link: link{server: r.Server}, lock: lock, packs: packs{dir: r.scratch}}
	seed, err := os.ReadFile(filepath.Join(r.dir, seedFile))
	if h.usedBefore = len(seed) > 0; errors.Is(err, fs.ErrNotExist) || err == nil && !h.usedBefore {
		seed = []byte(rand.Text())
		err = cmp.Or(draft(r.dir).addText(seedFile, string(seed)), syncFolders(r.dir))
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", agent.ErrStorage, err), lock.Close())
	}
	h.tag = profilePrefix + digest([]any{seed, r.dir})
	return h, nil
}

func (h *remoteHost) close() (err error) {
	if h.littered.Load() {
		if err = h.sweep(context.Background(), true); err != nil {
			err = fmt.Errorf("sessions named %s may be left on the server, which the next run with this data directory removes: %w", h.tag, err)
		}
	}
	return errors.Join(err, h.lock.Close())
}

// sweep discards the data directory's sessions, but those that it means to keep.
// Only the last sweep of a run waits for a node that is missing.
func (h *remoteHost) sweep(ctx context.Context, last bool) error {
	pages := func(paging agent.Paging) (agent.Page[agent.SessionInfo], error) {
		return fetch(ctx, &h.link, func(ctx context.Context) (agent.Page[agent.SessionInfo], error) {
			page, err := h.server.Client.List(ctx, agent.SessionFilter{Search: h.tag, Paging: paging})
			if last && len(page.Missing) > 0 {
				err = agent.Errorf(agent.ErrUnavailable, "node %s is missing", page.Missing[0])
			}
			return page, err
		})
	}
	for info, err := range client.All(pages) {
		if err != nil {
			return err
		}
		if !strings.HasPrefix(info.Spec.Key, h.tag) || h.isKept(info.ID) {
			continue
		}
		if err := h.session(info.ID).discard(ctx); err != nil {
			return err
		}
		if !last && !info.State.Dormant() && h.OnAbandoned != nil {
			h.OnAbandoned(info)
		}
	}
	return nil
}

func (h *remoteHost) create(ctx context.Context, variant *Variant, spec agent.Spec) (session, error) {
	var files packed
	if spec.Workspace != "" {
		var err error
		if files, err = h.packs.get(ctx, sourceOf(spec, spec.Revision)); err != nil {
			return nil, err
		}
	}
	s, err := h.start(ctx, variant, spec)
	if err != nil {
		return nil, err
	}
	if spec.Workspace != "" {
		err = s.upload(ctx, files)
	}
	return s, err
}

// start makes a hibernated session with an empty workspace.
func (h *remoteHost) start(ctx context.Context, variant *Variant, spec agent.Spec) (*remoteSession, error) {
	wanted := api.NewSession{
		Name: spec.Name + " (" + h.tag + ")", Key: h.tag + "-" + rand.Text(), Profile: h.fleet.profile(variant), Hibernated: true,
		Model: spec.Model, SystemPrompt: spec.SystemPrompt, AppendSystemPrompt: spec.AppendSystemPrompt, PlanMode: spec.PlanMode, NoCompaction: spec.NoCompaction,
		Skills: spec.Skills, Tools: spec.Tools, EditorTools: spec.EditorTools,
		Budgets: spec.Budgets, Policy: spec.Policy, ReviewChanges: spec.ReviewChanges, Recovery: spec.Recovery, QueueLimit: spec.QueueLimit,
	}
	var info agent.SessionInfo
	var unsure bool
	err := h.persist(ctx, func() error {
		// A request that was cut off could make its session after the last sweep.
		return within(context.WithoutCancel(ctx), answerPatience, func(ctx context.Context) (err error) {
			info, err = h.server.Client.Start(ctx, wanted)
			unsure = unsure || passing(err) || errors.Is(err, agent.ErrInternal)
			return err
		})
	})
	if err != nil {
		h.littered.CompareAndSwap(false, unsure)
		return nil, err
	}
	return h.session(info.ID), nil
}

func (h *remoteHost) session(id string) *remoteSession {
	return &remoteSession{host: h, id: id, handle: h.server.Client.Session(id)}
}

func (h *remoteHost) wake(ctx context.Context, s *remoteSession) error {
	err := h.persist(ctx, func() error { return h.server.Client.Call(ctx, http.MethodPost, s.path("/wake"), nil, nil) })
	if errors.Is(err, agent.ErrParked) {
		if info, _ := s.info(ctx); info.Fault != nil {
			return info.Fault
		}
	}
	return err
}

func (h *remoteHost) decide(ctx context.Context, approval string, d agent.Decision) error {
	answer := api.Answer{Action: d.Action, Remember: d.Remember, Advice: d.Advice, RunInstead: d.RunInstead, Selected: d.Selected, Reason: d.Reason}
	_, err := fetch(ctx, &h.link, func(ctx context.Context) (agent.Approval, error) {
		return h.server.Client.Decide(ctx, approval, answer)
	})
	if errors.Is(err, agent.ErrNotFound) { // it was lost with its node, as the session's events will tell
		return nil
	}
	return err
}
