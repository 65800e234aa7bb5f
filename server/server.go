// Package server is Drover's HTTP API, as an http.Handler. docs/http.md lists
// the routes, and /openapi.json describes them.
//
//	handler, err := server.New(server.Config{Runtime: rt, Tokens: tokens.InDir("data")})
//	defer handler.Close()
//	mux.Handle("/agents/", http.StripPrefix("/agents", handler))
package server

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	lru "github.com/hashicorp/golang-lru/v2"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/mesh"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/internal/observe"
	"github.com/drover-runtime/drover/server/tokens"
)

// Config sets up a Server. It needs a Runtime, and Tokens or Authenticate.
type Config struct {
	Runtime *runtime.Runtime
	// Tokens identifies callers, and is managed under /v1/tokens. Without it,
	// those routes do not exist.
	Tokens *tokens.Keyring
	// Authenticate identifies callers in place of Tokens. To refuse one, it returns
	// an error that wraps api.ErrUnauthenticated or agent.ErrDenied. It must not
	// read the body, and is asked again for as long as a stream is open.
	Authenticate func(*http.Request) (api.Identity, error)
	// Recheck is how often it is asked again. The default is 5 seconds.
	Recheck time.Duration

	// MaxStreams bounds each tenant's open streams and waits. The default is 4,096.
	MaxStreams int
	// MaxImportBytes bounds what an imported session unpacks to. The default is 10 GiB.
	MaxImportBytes int64
	// Patience is how long a client may take to send a body, or to take the next
	// 256 KiB of an answer. The default is 30 seconds.
	Patience time.Duration
	// Heartbeat is how often a stream shows that it is alive. The default is 15 seconds.
	Heartbeat time.Duration

	// Simulated tells clients that a simulator stands in for the CLI.
	Simulated bool
	// Tracing gets a span for each turn and tool. The default is OpenTelemetry's
	// global provider.
	Tracing trace.TracerProvider
	// Mesh is set by package cluster.
	Mesh mesh.Mesh
	// Reroute is how long a request waits for a session that is changing nodes. The
	// default is 20 seconds.
	Reroute time.Duration
	// PeerPatience is how long a node may take over its part of a list, before it
	// counts as missing. The default is 2 seconds.
	PeerPatience time.Duration
	// Logger gets the faults that callers are not told about. The default logs nothing.
	Logger *slog.Logger
}

// Server serves one Runtime.
type Server struct {
	config    Config
	mux       *http.ServeMux
	api       huma.API
	crossSite http.CrossOriginProtection
	observer  *observe.Observer
	streams   streams
	askers    *lru.Cache[approvalName, string]

	alive context.Context
	end   context.CancelCauseFunc
	work  sync.WaitGroup
}

// New returns a Server. Close it before its Runtime.
func New(config Config) (*Server, error) {
	if err := config.complete(); err != nil {
		return nil, err
	}
	s := &Server{config: config, mux: http.NewServeMux(), observer: observe.New(config.Runtime, config.Tracing, config.Logger)}
	s.askers, _ = lru.New[approvalName, string](rememberedAskers) // only a bad size fails
	s.api = humago.New(s.mux, dialect())
	s.sessionRoutes()
	s.workspaceRoutes()
	s.portableRoutes()
	s.turnRoutes()
	s.eventRoutes()
	s.settingRoutes()
	s.automodeRoutes()
	s.conversationRoutes()
	s.skillRoutes()
	s.approvalRoutes()
	s.auditRoutes()
	s.activityRoutes()
	s.tenantRoutes()
	s.tokenRoutes()
	s.healthRoutes()
	s.mux.HandleFunc("/", s.noRoute)

	s.alive, s.end = context.WithCancelCause(context.Background())
	s.work.Go(s.tend)
	return s, nil
}

func (c *Config) complete() error {
	switch {
	case c.Runtime == nil || c.Tokens == nil && c.Authenticate == nil:
		return agent.Errorf(agent.ErrInvalid, "Config needs a Runtime, and Tokens or Authenticate")
	case c.MaxStreams < 0 || c.MaxImportBytes < 0 || min(c.Recheck, c.Patience, c.Heartbeat, c.Reroute, c.PeerPatience) < 0:
		return agent.Errorf(agent.ErrInvalid, "Config has a negative limit")
	case c.Authenticate == nil:
		c.Authenticate = c.Tokens.Authenticate
	}
	c.Recheck = cmp.Or(c.Recheck, 5*time.Second)
	c.MaxStreams = cmp.Or(c.MaxStreams, 4096)
	c.Patience = cmp.Or(c.Patience, 30*time.Second)
	c.Heartbeat = cmp.Or(c.Heartbeat, 15*time.Second)
	c.Reroute = cmp.Or(c.Reroute, 20*time.Second)
	c.PeerPatience = cmp.Or(c.PeerPatience, 2*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	if c.Tracing == nil {
		c.Tracing = otel.GetTracerProvider()
	}
	return nil
}

func (s *Server) tend() {
	for tick := time.Tick(s.config.Recheck); ; {
		select {
		case <-tick:
			s.Recheck()
			s.observer.Refresh()
		case <-s.alive.Done():
			return
		}
	}
}

// Close ends the open streams, whose clients may resume elsewhere or later, and
// refuses further requests. Other requests under way go on, so that an
// http.Server can then shut down gracefully. Sessions are not touched.
func (s *Server) Close() {
	s.end(agent.Errorf(agent.ErrClosed, "the server is shutting down"))
	s.work.Wait()
	s.observer.Close()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'")
	out := &response{ResponseWriter: w, control: http.NewResponseController(w), patience: s.config.Patience}
	defer out.allowTime() // for what net/http still has to send
	if r.ContentLength != 0 {
		// Even a body that is refused is read to its end.
		_ = out.control.SetReadDeadline(time.Now().Add(s.config.Patience))
	}
	s.mux.ServeHTTP(out, r.WithContext(r.Context())) // a copy, since the mux writes to it
}

func (s *Server) noRoute(w http.ResponseWriter, r *http.Request) {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "/" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil {
		s.refuse(w, agent.Errorf(agent.ErrNotFound, "there is no route %.200q; /openapi.json lists them", r.URL.Path))
		return
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	s.refuse(w, newProblem(http.StatusMethodNotAllowed, agent.ErrInvalid, "this route takes "+strings.Join(allowed, " or ")))
}
