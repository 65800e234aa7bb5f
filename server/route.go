package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/tokens"
)

// Limits on a request's body.
const (
	maxBody       = 1 << 20
	maxPromptBody = agent.MaxPromptBytes * 3 / 2 // images are in base64
)

const sessionPath = "/v1/sessions/{id}"

// route is one operation. None can be added without a role, and one under
// sessionPath is reached only if the caller's tenant has that session.
type route struct {
	role api.Role
	// pattern is a method and a path, in which "~" stands for sessionPath.
	pattern string
	// summary also gives the operation its ID, which generated clients depend on.
	summary string

	status    int
	maxBody   int64
	responses map[string]*huma.Response

	// In a cluster, find picks the node, if the path does not say enough.
	find   finder
	resend resend
	// streamed is set if it writes its own answer, which may take long.
	streamed bool
}

func viewer(pattern, summary string) route {
	return route{role: api.Viewer, pattern: pattern, summary: summary}
}

func operator(pattern, summary string) route {
	return route{role: api.Operator, pattern: pattern, summary: summary}
}

func admin(pattern, summary string) route {
	return route{role: api.Admin, pattern: pattern, summary: summary}
}

func (r route) answers(status int) route { r.status = status; return r }
func (r route) takes(bytes int64) route  { r.maxBody = bytes; return r }
func (r route) at(find finder) route     { r.find = find; return r }
func (r route) resent(when resend) route { r.resend = when; return r }

// call is a request that has been let in. Its context marks it as remote, and
// names the caller for the audit log.
type call struct {
	context.Context
	api.Identity
	request *http.Request
	tenant  *runtime.Tenant
	// session is set under sessionPath.
	session *runtime.Session
	out     *response
	// peer is set if another node let it in, and fleet if the answer is to cover all nodes.
	peer, fleet bool
}

type callKey struct{}

// The usual inputs.
type (
	nothing     struct{}
	body[T any] struct{ Body T }
	// noFields is for an action, whose body is absent or {}.
	noFields struct{ Body *nothing }
)

// whole is a list that has one page.
func whole[T any](items []T, err error) (agent.Page[T], error) {
	return agent.Page[T]{Items: items}, err
}

// handle adds a route that answers with JSON.
func handle[I, O any](s *Server, r route, run func(call, *I) (O, error)) {
	register(s, r, func(c call, in *I) (*body[O], error) {
		out, err := run(c, in)
		return &body[O]{out}, err
	})
}

// perform adds a route that answers with no content.
func perform[I any](s *Server, r route, run func(call, *I) error) {
	register(s, r, func(c call, in *I) (*nothing, error) { return nil, run(c, in) })
}

// change adds a route that answers with the session as it then is.
func change[I any](s *Server, r route, run func(call, *I) error) {
	handle(s, r, func(c call, in *I) (agent.SessionInfo, error) {
		if err := run(c, in); err != nil {
			return agent.SessionInfo{}, err
		}
		return c.session.Info(c)
	})
}

// produce adds a route that writes its own answer, made of items of type T. An
// error before the first byte is sent as usual; a later one cuts the connection,
// so that part of an answer cannot pass for all of it.
func produce[T, I any](s *Server, r route, mediaType string, write func(call, *I, http.ResponseWriter) error) {
	schema := s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[T](), true, "")
	r.responses = map[string]*huma.Response{"200": {Content: map[string]*huma.MediaType{mediaType: {Schema: schema}}}}
	register(s, r, func(c call, in *I) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			w := ctx.BodyWriter().(*response)
			w.Header().Set("Content-Type", mediaType)
			err := write(c, in, w)
			if err != nil || mediaType != eventsType { // which says itself how it ended
				err = c.verdict(err)
			}
			if err != nil && w.status != 0 {
				panic(http.ErrAbortHandler)
			} else if err != nil {
				s.refuse(w, err)
			}
		}}, nil
	})
}

var notWords = regexp.MustCompile(`(?:'s)?(?:\W+(?:an?|the)\b)*\W+`)

func register[I, O any](s *Server, r route, run func(call, *I) (*O, error)) {
	method, path, _ := strings.Cut(strings.Replace(r.pattern, "~", sessionPath, 1), " ")
	r.streamed = reflect.TypeFor[O]() == reflect.TypeFor[huma.StreamResponse]()
	op := huma.Operation{
		Method: method, Path: path, Summary: r.summary, OperationID: notWords.ReplaceAllString(strings.ToLower(r.summary), "-"),
		Security:      []map[string][]string{{bearerScheme: {string(r.role)}}},
		DefaultStatus: r.status, Responses: r.responses, MaxBodyBytes: cmp.Or(r.maxBody, maxBody), BodyReadTimeout: s.config.Patience,
		SkipValidateBody: true, // decode checks the shape in one pass, and the runtime the values
		Middlewares:      huma.Middlewares{func(ctx huma.Context, next func(huma.Context)) { s.guard(r, ctx, next) }},
	}
	if strings.HasPrefix(path, sessionPath) {
		op.Parameters = []*huma.Param{{Name: "id", In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}}}
	}
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*O, error) {
		c := ctx.Value(callKey{}).(call)
		out, err := run(c, in)
		if c.peer {
			s.tellEra(c)
		}
		if err = c.verdict(err); err != nil {
			p := s.explain(err)
			c.out.withhold(p)
			return nil, p
		}
		return out, nil
	})
}

// guard decides on a request before any of its body is read.
func (s *Server) guard(way route, ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	op, out := ctx.Operation(), w.(*response)
	c, err := s.admit(r, way.role, op)
	if c.out = out; !c.peer {
		defer func() { s.observer.Request(c.tenant, op.OperationID, out.status) }()
	}
	switch {
	case err != nil:
	case s.config.Mesh == nil || op.Path == metricsPath: // which matter most when the lease is lost
		err = answer(c, r, op, next)
	default:
		err = (&trip{server: s, call: c, route: way, op: op, next: next}).run()
	}
	if err != nil {
		s.refuse(w, err)
	}
}

// answer runs a route on this node's runtime.
func answer(c call, r *http.Request, op *huma.Operation, next func(huma.Context)) (err error) {
	if strings.HasPrefix(op.Path, sessionPath) {
		if c.session, err = c.tenant.Get(c, r.PathValue("id")); err != nil {
			return c.verdict(err)
		}
	}
	// There is one format, so a caller need not name it, as curl -d does not.
	r = r.Clone(context.WithValue(c.Context, callKey{}, c))
	r.Header.Set("Content-Type", jsonType)
	next(humago.NewContext(op, r, c.out))
	return nil
}

// verdict is the outcome of a route. Once its session or the lease has left this
// node, what it read may be partial, and any failure may be due to that.
func (c call) verdict(err error) error {
	if lost := context.Cause(c); errors.Is(lost, agent.ErrUnavailable) && (err != nil || c.reads()) {
		return lost
	}
	return err
}

func (c call) reads() bool {
	return c.request.Method == http.MethodGet || c.request.Method == http.MethodHead
}

func (s *Server) admit(r *http.Request, needed api.Role, op *huma.Operation) (c call, err error) {
	if _, c.peer = vouched(r); s.alive.Err() != nil {
		return c, c.declined(context.Cause(s.alive))
	}
	// A browser adds a host's cookies by itself, but never a bearer token.
	if _, noToken := tokens.Bearer(r); noToken != nil && s.crossSite.Check(r) != nil {
		return c, agent.Errorf(agent.ErrDenied, "a request from another site needs a bearer token")
	}
	if c.Identity, c.tenant, err = s.identify(r); err != nil {
		return c, err
	}
	c.request, c.Context = r, runtime.WithCaller(runtime.AsRemote(r.Context()), cmp.Or(c.Name, "remote"))
	switch {
	case !c.Role.Includes(needed):
		err = agent.Errorf(agent.ErrDenied, "this needs the %s role, and yours is %.40q", needed, c.Role)
	case r.ContentLength > op.MaxBodyBytes:
		err = tooLarge(op)
	}
	return c, err
}

func tooLarge(op *huma.Operation) error {
	return newProblem(http.StatusRequestEntityTooLarge, agent.ErrInvalid, fmt.Sprintf("the body is larger than the limit of %d MiB", op.MaxBodyBytes>>20))
}

func (s *Server) identify(r *http.Request) (api.Identity, *runtime.Tenant, error) {
	who, err := s.authenticate(r)
	if err != nil {
		return who, nil, err
	}
	// An empty name is a mistake in Authenticate, and must not mean the default tenant.
	if err := runtime.CheckTenantName(who.Tenant); err != nil {
		return who, nil, err
	}
	tenant, err := s.config.Runtime.For(r.Context(), who.Tenant)
	if errors.Is(err, agent.ErrNotFound) {
		err = agent.Errorf(agent.ErrDenied, "tenant %s is not served here", who.Tenant)
	}
	if err == nil {
		s.observer.Follow(tenant)
	}
	return who, tenant, err
}
