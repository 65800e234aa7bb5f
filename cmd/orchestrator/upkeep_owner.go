package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/runtime"
)

const (
	backupPath = "/owner/backup"
	verifyPath = "/owner/verify"
	// A backup can fail after its status is sent, so its outcome comes last.
	outcomeTrailer = "Drover-Outcome"
)

type outcome[T any] struct {
	Result T            `json:"result"`
	Fault  *agent.Fault `json:"fault,omitzero"`
}

// upkeepRoutes cross tenants, so they are on the owner's socket only.
func (s *service) upkeepRoutes(mux *http.ServeMux) {
	mux.Handle("POST "+backupPath, streaming(s.rt.Backup))
	mux.Handle("POST "+verifyPath, streaming(func(ctx context.Context, to io.Writer) (struct{}, error) {
		integrity, err := s.rt.Verify(ctx)
		if err == nil {
			_, err = to.Write(codec.MustMarshal(integrity)) // it can be too long for a trailer
		}
		return struct{}{}, err
	}))
}

func streaming[T any](write func(context.Context, io.Writer) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", outcomeTrailer)
		w.WriteHeader(http.StatusOK)
		result, err := write(r.Context(), w)
		end := outcome[T]{result, agent.FaultOf(err)}
		if err != nil {
			end.Fault.Message = fmt.Sprintf("%.300s", end.Fault.Message)
		}
		w.Header().Set(outcomeTrailer, url.QueryEscape(string(codec.MustMarshal(end))))
	}
}

// askServer has the server that holds a data directory write to to. If no server
// does, it returns locked, the error of the attempt to open the directory.
func askServer[T any](ctx context.Context, dir, path string, to io.Writer, locked error) (result T, err error) {
	if _, err := readOwnerNote(dir); err != nil {
		return result, locked
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://local"+path, nil)
	if err != nil {
		return result, err
	}
	response, err := ownerTransport{dir, runtime.DefaultTenant}.RoundTrip(request)
	if errors.Is(err, errNoServer) {
		return result, locked
	} else if err != nil {
		return result, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return result, fmt.Errorf("the server answered %s", response.Status)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return result, fmt.Errorf("copy from the server: %w", cmp.Or(context.Cause(ctx), err))
	}
	var end outcome[T]
	text, err := url.QueryUnescape(response.Trailer.Get(outcomeTrailer))
	if err := cmp.Or(err, codec.Unmarshal([]byte(text), &end)); err != nil {
		return result, fmt.Errorf("the server did not say how it ended: %w", err)
	}
	if end.Fault != nil {
		return result, end.Fault
	}
	return end.Result, nil
}
