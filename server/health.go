package server

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover-runtime/drover/agent"
)

const metricsPath = "/metrics"

func (s *Server) healthRoutes() {
	produce[string](s, viewer("GET "+metricsPath, "Get metrics"), "text/plain", func(c call, _ *nothing, w http.ResponseWriter) error {
		s.observer.Metrics(c.tenant, c.Monitor).ServeHTTP(w, c.request)
		return nil
	})

	s.public("/healthz", "check-health", "text/plain", func() (string, error) { return "ok\n", nil })
	s.public("/readyz", "check-readiness", "text/plain", func() (string, error) {
		if s.config.Runtime.Err() != nil { // its text is not for strangers
			return "", agent.Errorf(agent.ErrStorage, "the store cannot be written")
		}
		if m := s.config.Mesh; m != nil && m.Err() != nil {
			return "", agent.Errorf(agent.ErrUnavailable, "this node is leaving its cluster, or is cut off from it")
		}
		return "ok\n", context.Cause(s.alive)
	})
	s.public("/openapi.json", "get-openapi", "application/openapi+json", sync.OnceValues(func() (string, error) {
		document, err := json.Marshal(s.api.OpenAPI())
		return string(document), err
	}))
}

// public adds a route that needs no credential, and so says nothing of any tenant.
func (s *Server) public(path, id, mediaType string, answer func() (string, error)) {
	s.api.OpenAPI().AddOperation(&huma.Operation{
		Method: http.MethodGet, Path: path, OperationID: id,
		Responses: map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{mediaType: {}}}},
	})
	s.mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
		text, err := answer()
		if err != nil {
			s.refuse(w, err)
			return
		}
		w.Header().Set("Content-Type", mediaType)
		_, _ = io.WriteString(w, text)
	})
}
