package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/server/api"
)

// What nodes add to the API when they call one another. Only Peers reads these.
const (
	callerHeader  = "Drover-Caller"  // an api.Identity, as JSON in base64
	sessionHeader = "Drover-Session" // the session that a request is about
	eraHeader     = "Drover-Era"     // in an answer: the tenant's era, after reading

	// statusNotBegun lets any request be sent again.
	statusNotBegun = http.StatusMisdirectedRequest
)

type vouchedKey struct{}

// Peers returns the handler for the other nodes of a cluster. It takes their word
// for who is calling, so serve it only to authenticated nodes. It answers from this
// node's runtime alone.
func (s *Server) Peers() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var who api.Identity
		data, err := base64.RawURLEncoding.DecodeString(r.Header.Get(callerHeader))
		if err != nil || codec.Unmarshal(data, &who) != nil || s.config.Mesh == nil {
			s.refuse(w, agent.Errorf(api.ErrUnauthenticated, "this address is for the nodes of a cluster"))
			return
		}
		s.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), vouchedKey{}, who)))
	})
}

func vouched(r *http.Request) (who api.Identity, ok bool) {
	who, ok = r.Context().Value(vouchedKey{}).(api.Identity)
	return who, ok
}

func (s *Server) authenticate(r *http.Request) (api.Identity, error) {
	if who, ok := vouched(r); ok {
		return who, nil
	}
	return s.config.Authenticate(r)
}

func (s *Server) era(c call) int64 {
	era, _ := s.config.Mesh.Era(c.Tenant)
	return era
}

func (s *Server) tellEra(c call) { c.out.Header().Set(eraHeader, strconv.FormatInt(s.era(c), 10)) }

// notBegun is a failure that may pass, of a request that has had no effect.
type notBegun struct{ error }

func (e notBegun) Unwrap() error { return e.error }

// passing reports a failure that another try, or another node, may not have.
func passing(err error) bool {
	return errors.Is(err, agent.ErrUnavailable) || errors.Is(err, agent.ErrClosed) || errors.Is(err, mesh.ErrElsewhere)
}

// declined marks a failure that came before the request was begun.
func (c call) declined(err error) error {
	switch {
	case !passing(err):
		return err
	case c.peer:
		return newProblem(statusNotBegun, agent.ErrUnavailable, err.Error())
	}
	return notBegun{err}
}

func errGone(node mesh.Member) error {
	return agent.Errorf(agent.ErrUnavailable, "node %s is missing", node.Name)
}

func isGone(node mesh.Member) bool { return node.State == api.NodeMissing || node.Gone.Err() != nil }

// while returns a context that also ends when the node is gone.
func while(ctx context.Context, node mesh.Member) (_ context.Context, release func()) {
	return either(ctx, node.Gone, func() error { return errGone(node) })
}

// send makes a request of another node, in the caller's name. The request's
// address is only a path and a query.
func (s *Server) send(c call, node mesh.Member, r *http.Request) (*http.Response, error) {
	address, err := r.URL.Parse(node.URL + r.URL.RequestURI())
	if err != nil {
		return nil, err
	}
	r.URL = address
	r.Header.Set(callerHeader, base64.RawURLEncoding.EncodeToString(codec.MustMarshal(c.Identity)))
	response, err := s.config.Mesh.Transport().RoundTrip(r)
	if err != nil {
		return nil, s.unreached(r.Context(), node, err)
	}
	return response, nil
}

// unreached keeps the node's address, which is in the cause, from the caller.
func (s *Server) unreached(ctx context.Context, node mesh.Member, cause error) error {
	s.config.Logger.Debug("node not reached", "node", node.Name, "error", cause)
	return cmp.Or[error](context.Cause(ctx), agent.Errorf(agent.ErrUnavailable, "node %s does not answer", node.Name))
}

// problemIn reads another node's refusal.
func problemIn(node mesh.Member, body io.Reader) *problem {
	var p problem
	if data, err := io.ReadAll(io.LimitReader(body, maxBody)); err != nil || codec.Unmarshal(data, &p.Problem) != nil || p.Code == "" {
		return newProblem(http.StatusServiceUnavailable, agent.ErrUnavailable, "node "+node.Name+" gave no whole answer")
	}
	return &p
}
