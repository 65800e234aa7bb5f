package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

const (
	archiveType        = "application/gzip"
	importPath         = "/v1/sessions/import"
	defaultImportBytes = 10 << 30
	// linger is how long an upload is still read after it was refused.
	linger = time.Second
)

func (s *Server) portableRoutes() {
	limit := cmp.Or(s.config.MaxImportBytes, defaultImportBytes)
	produce[string](s, admin("GET ~/export", "Export a session"), archiveType, s.exportSession)
	produce[agent.SessionInfo](s, admin("POST "+importPath, "Import a session").answers(http.StatusCreated).takes(limit), jsonType,
		func(c call, _ *nothing, w http.ResponseWriter) error { return s.importSession(c, w, limit) })

	// Huma would read a body that it knew of into memory.
	binary := map[string]*huma.MediaType{archiveType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}}
	paths := s.api.OpenAPI().Paths
	imports := paths[importPath].Post
	imports.RequestBody, imports.Responses["201"].Content = &huma.RequestBody{Required: true, Content: binary}, imports.Responses["200"].Content
	delete(imports.Responses, "200")
	paths[sessionPath+"/export"].Get.Responses["200"].Content = binary
}

func (s *Server) exportSession(c call, _ *nothing, w http.ResponseWriter) error {
	ctx, release, err := s.hold(c)
	if err != nil {
		return err
	}
	defer release()
	w.Header().Set("Trailer", api.NoteTrailer)
	summary, err := c.session.Export(ctx, w)
	for _, note := range summary.Notes {
		w.Header().Add(api.NoteTrailer, url.PathEscape(note))
	}
	return orCause(ctx, err)
}

func (s *Server) importSession(c call, w http.ResponseWriter, limit int64) error {
	ctx, release, err := s.hold(c)
	if err != nil {
		return err
	}
	defer release()
	body := &incoming{body: c.request.Body, control: c.out.control, patience: s.config.Patience, ended: make(chan struct{})}
	session, err := c.tenant.Import(ctx, io.LimitReader(body, limit), limit)
	if errors.Is(err, agent.ErrNewerFormat) {
		err = agent.Errorf(agent.ErrInvalid, "%v", err)
	}
	if err != nil && !body.atEnd && !passing(err) && ctx.Err() == nil {
		// To close the connection now would reset it, and the client would not learn why.
		_ = c.out.control.EnableFullDuplex()
		w.Header().Set("Connection", "close")
		s.refuse(w, err)
		_ = c.out.FlushError()
		if c.out.control.SetReadDeadline(time.Now().Add(linger)) == nil {
			_, _ = io.Copy(io.Discard, c.request.Body)
		}
		return nil
	} else if err != nil {
		return orCause(ctx, err)
	}
	info, err := session.Info(context.WithoutCancel(ctx))
	if err == nil {
		w.WriteHeader(http.StatusCreated)
		_, err = w.Write(append(codec.MustMarshal(info), '\n'))
	}
	return err
}
