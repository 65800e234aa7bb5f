package server

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"

	"github.com/drover-runtime/drover/server/api"
)

// forward has another node answer. If it returns an error, nothing has been written.
func (t *trip) forward(to target, r *http.Request) (err error) {
	if isGone(to.Member) {
		return notBegun{errGone(to.Member)}
	}
	ctx := t.Context
	if t.route.streamed || t.huge() || !t.waitUntil.IsZero() {
		held, release, err := t.server.hold(t.call)
		if err != nil {
			return err
		}
		defer release()
		ctx = held
	}
	ctx, release := while(ctx, to.Member)
	defer release()
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	request := (&http.Request{Method: r.Method, URL: r.URL, Header: t.headers(to), Body: r.Body, ContentLength: r.ContentLength}).WithContext(ctx)
	if !t.huge() {
		request.GetBody = func() (io.ReadCloser, error) { return t.replay(), nil }
	} else if r.ContentLength != 0 {
		body := &upload{body: r.Body, out: t.out}
		request.Body = io.NopCloser(body)
		request.Header.Set("Expect", "100-continue") // so that a node can decline it whole
		defer func() {
			if declined, ok := errors.AsType[notBegun](err); !body.takeBack() && ok {
				err = declined.error
			}
		}()
	}

	response, err := t.server.send(t.call, to.Member, request)
	if err != nil && !connected.Load() {
		return t.declined(err)
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case statusNotBegun:
		return notBegun{unavailable(to.Name, problemIn(to.Member, response.Body), "")}
	case http.StatusServiceUnavailable:
		return problemIn(to.Member, response.Body)
	}
	return t.relay(response, func(cause error) error { return t.server.unreached(ctx, to.Member, cause) })
}

// headers are named one by one, since any other may be a credential.
func (t *trip) headers(to target) http.Header {
	header := http.Header{sessionHeader: {to.session}}
	for _, name := range []string{"Last-Event-ID", keyHeader} {
		// A key also lets net/http send a request twice.
		if value := t.request.Header.Get(name); value != "" && (name != keyHeader || t.route.resend == withKey) {
			header.Set(name, value)
		}
	}
	return header
}

const relayBytes = 16 << 10

var relays = sync.Pool{New: func() any { return new([relayBytes]byte) }}

// relay copies an answer. One that breaks off never looks whole.
func (t *trip) relay(response *http.Response, broken func(error) error) error {
	buffer := relays.Get().(*[relayBytes]byte)
	defer relays.Put(buffer)
	events, betweenEvents := response.Header.Get("Content-Type") == eventsType, false
	for {
		n, err := response.Body.Read(buffer[:])
		if failed := err != nil && err != io.EOF; t.out.status == 0 && failed {
			return broken(err)
		} else if t.out.status == 0 {
			t.begin(response)
		}
		if n > 0 {
			if _, err := t.out.Write(buffer[:n]); err != nil || events && t.out.FlushError() != nil {
				panic(http.ErrAbortHandler)
			}
			betweenEvents = events && bytes.HasSuffix(buffer[:n], []byte("\n\n"))
		}
		switch {
		case err == nil:
			continue
		case err == io.EOF:
			maps.Copy(t.out.Header(), response.Trailer)
		case betweenEvents:
			_, _ = t.out.Write(appendLast(nil, api.StreamProblem, t.server.explain(broken(err))))
		default:
			panic(http.ErrAbortHandler)
		}
		return nil
	}
}

func (t *trip) begin(response *http.Response) {
	header := t.out.Header()
	maps.Copy(header, response.Header)
	header.Del(eraHeader)
	header.Del("Connection")
	for name := range response.Trailer {
		header.Add("Trailer", name)
		header.Del("Content-Length") // HTTP/1.1 cannot have both
	}
	t.out.WriteHeader(response.StatusCode)
}
