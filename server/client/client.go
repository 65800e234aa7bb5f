// Package client calls Drover's HTTP API. Its errors wrap the codes of package
// agent, as the runtime's do, and an *api.Problem if the server answered.
package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

// ErrUnreachable means that no whole answer came. The request may have taken effect.
const ErrUnreachable agent.Code = "unreachable"

// Config sets up a Client. Only URL is required.
type Config struct {
	// URL is where the handler is mounted, such as "http://127.0.0.1:7420".
	URL   string
	Token string
	// HTTP makes the requests. A Timeout in it would also end streams.
	HTTP *http.Client
	// Reconnect is how long a stream goes on trying to resume. The default is
	// 2 minutes; negative means not at all.
	Reconnect time.Duration
	// Silence is how long a stream may show no sign of life before it is resumed.
	// The default is a minute, which is four of the server's heartbeats.
	Silence time.Duration
}

// Client is safe for concurrent use.
type Client struct{ config Config }

// New returns a client. It makes no request.
func New(config Config) (*Client, error) {
	address, err := url.Parse(config.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || address.RawQuery != "" {
		return nil, agent.Errorf(agent.ErrInvalid, "the server's address must look like http://HOST:PORT or https://HOST/PATH")
	}
	config.URL = strings.TrimSuffix(config.URL, "/")
	config.HTTP = cmp.Or(config.HTTP, http.DefaultClient)
	config.Reconnect, config.Silence = cmp.Or(config.Reconnect, 2*time.Minute), cmp.Or(config.Silence, time.Minute)
	return &Client{config}, nil
}

// Call makes any request, for the routes that have no method here. The path may
// have a query. A nil body is not sent, and a nil result is not read.
func (c *Client) Call(ctx context.Context, method, path string, body, result any) error {
	response, err := c.send(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		return unreachable(ctx, err)
	}
	if result == nil {
		return nil
	}
	if err := codec.Unmarshal(data, result); err != nil {
		return fmt.Errorf("%s does not answer as Drover does: %w", c.config.URL, err)
	}
	return nil
}

func call[T any](ctx context.Context, c *Client, method, path string, body any) (result T, err error) {
	err = c.Call(ctx, method, path, body, &result)
	return result, err
}

func (c *Client) send(ctx context.Context, method, path string, body any) (*http.Response, error) {
	var data []byte
	var err error
	if body != nil {
		if data, err = codec.Marshal(body); err != nil {
			return nil, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.config.URL+path, bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	request.Header.Set("Content-Type", "application/json")
	return c.do(request)
}

func (c *Client) do(request *http.Request) (*http.Response, error) {
	if c.config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	response, err := c.config.HTTP.Do(request)
	if err != nil {
		return nil, unreachable(request.Context(), err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response, nil
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return nil, problemOf(response.StatusCode, data)
}

func unreachable(ctx context.Context, err error) error {
	return cmp.Or(context.Cause(ctx), fmt.Errorf("the server is %w: %w", ErrUnreachable, err))
}

// problemOf also reads what a proxy answers in the server's place.
func problemOf(status int, data []byte) *api.Problem {
	var problem api.Problem
	if codec.Unmarshal(data, &problem) == nil && problem.Code != "" {
		return &problem
	}
	code := agent.ErrInternal
	switch status {
	case http.StatusUnauthorized:
		code = api.ErrUnauthenticated
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		code = ErrUnreachable
	}
	title := http.StatusText(status)
	return &api.Problem{Status: status, Title: title, Code: code, Detail: fmt.Sprintf("the server answered %d %s: %.200s", status, title, bytes.TrimSpace(data))}
}

// segment keeps an ID from changing the route, as "." or "a/b" would.
func segment(id string) string {
	return "/" + strings.ReplaceAll(url.PathEscape(cmp.Or(id, " ")), ".", "%2E")
}

// params builds a query, without the zero values.
type params map[string]string

func (p params) paged(paging agent.Paging) params {
	if p["after"] = paging.After; paging.Limit > 0 {
		p["limit"] = fmt.Sprint(paging.Size())
	}
	return p
}

func (p params) String() string {
	values := url.Values{}
	for name, value := range p {
		if value != "" {
			values.Set(name, value)
		}
	}
	return strings.TrimSuffix("?"+values.Encode(), "?")
}

func flag(set bool) string {
	if set {
		return "true"
	}
	return ""
}

func moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}
