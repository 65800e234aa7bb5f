// This example is a backend that embeds Drover for its customers, and mounts the
// HTTP API behind its own sign-in. It then acts as two of those customers. It
// uses the simulator, so it needs no account.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/examples/internal/example"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

// signedIn stands for the backend's own store of sign-ins, by cookie.
var signedIn = map[string]api.Identity{
	"cookie-of-ada": {Tenant: "acme", Role: api.Operator, Name: "ada@acme.example"},
	"cookie-of-bob": {Tenant: "globex", Role: api.Admin, Name: "bob@globex.example"},
}

func authenticate(r *http.Request) (api.Identity, error) {
	if cookie, err := r.Cookie("sign_in"); err == nil {
		if who, ok := signedIn[cookie.Value]; ok {
			return who, nil
		}
	}
	return api.Identity{}, api.ErrUnauthenticated
}

// plan stands for the backend's own record of what a customer may do.
func plan(_ context.Context, _ string) (runtime.TenantConfig, error) {
	return runtime.TenantConfig{
		Ceiling: &agent.Policy{DenyPatterns: []string{"sudo"}},
		Quota:   agent.Quota{Sessions: 1},
	}, nil
}

func main() {
	ctx, dir := context.Background(), example.Must(os.MkdirTemp("", "drover-example-"))
	defer os.RemoveAll(dir)
	rt := example.Must(runtime.Open(ctx, runtime.Config{Dir: dir, CLI: agenttest.Simulator(), Tenants: plan}))
	defer rt.Close()

	handler, err := server.New(server.Config{Runtime: rt, Authenticate: authenticate})
	example.Check(err)
	defer handler.Close()
	mux := http.NewServeMux()
	mux.Handle("/agents/", http.StripPrefix("/agents", handler))

	backend := httptest.NewServer(mux) // a real one listens on an address of its own
	defer backend.Close()
	visit(ctx, signIn(backend.URL, "cookie-of-ada"), signIn(backend.URL, "cookie-of-bob"))
}

func visit(ctx context.Context, ada, bob *client.Client) {
	id := example.Must(ada.Start(ctx, api.NewSession{Name: "greeting"})).ID
	prompt := agent.Prompt{Text: "Write a greeting." + agenttest.Script("write hello.txt Hello", "say I wrote hello.txt.")}
	session := ada.Session(id)
	queued, err := session.Send(ctx, prompt)
	example.Check(err)
	for event, err := range session.Turn(queued.ID).Events(ctx, client.Stream{}) {
		example.Check(err)
		switch payload := event.Payload().(type) {
		case agent.ApprovalRequested:
			approval, err := ada.Decide(ctx, payload.Approval.ID, api.Answer{Action: agent.Allow})
			example.Check(err)
			fmt.Println(approval.Call.Tool, "was allowed by", approval.Decision.By)
		case agent.TurnFinished:
			fmt.Println(payload.Status+":", payload.Output)
		}
	}

	_, err = bob.Session(id).Info(ctx)
	fmt.Println("hidden from another customer:", errors.Is(err, agent.ErrNotFound))
	_, err = ada.Start(ctx, api.NewSession{})
	fmt.Println("a second session is over the quota:", errors.Is(err, agent.ErrQuota))
}

// browser sends a cookie with each request.
type browser string

func (b browser) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.AddCookie(&http.Cookie{Name: "sign_in", Value: string(b)})
	return http.DefaultTransport.RoundTrip(r)
}

func signIn(site, cookie string) *client.Client {
	return example.Must(client.New(client.Config{URL: site + "/agents", HTTP: &http.Client{Transport: browser(cookie)}}))
}
