package server_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
)

func TestMetricsAndSpansFollowTheEvents(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		NeedConfinement(t)
		spans := tracetest.NewSpanRecorder()
		var s *site
		s = serve(r, server.Config{
			Tracing: sdk.NewTracerProvider(sdk.WithSpanProcessor(spans)),
			Authenticate: func(r *http.Request) (api.Identity, error) {
				who, err := s.keyring.Authenticate(r)
				who.Monitor = who.Tenant == "watch"
				return who, err
			},
		})
		a := s.as("a", operator)
		id := a.start(Unrestricted).ID
		done := Must(a.begin(id, "write note.txt "+private, "read missing.txt").Wait(r.Ctx))
		_, err := a.begin(id, "fail 401").Wait(r.Ctx)
		require.ErrorIs(t, err, agent.ErrProviderAuth)
		r.Until("the spans have ended", func() bool { return len(spans.Ended()) == 4 })

		write, read, turn, failed := spans.Ended()[0], spans.Ended()[1], spans.Ended()[2], spans.Ended()[3]
		assert.Equal(t, []string{"execute_tool write_file", "execute_tool read_file", "invoke_agent"}, []string{write.Name(), read.Name(), turn.Name()})
		assert.Equal(t, turn.SpanContext(), write.Parent())
		assert.Equal(t, []codes.Code{codes.Unset, codes.Error, codes.Unset}, []codes.Code{write.Status().Code, read.Status().Code, turn.Status().Code})
		assert.Subset(t, turn.Attributes(), []attribute.KeyValue{attribute.String("gen_ai.conversation.id", id), attribute.Int64("gen_ai.usage.input_tokens", done.Tokens.Input)})
		assert.Equal(t, sdk.Status{Code: codes.Error, Description: "provider_auth"}, failed.Status())
		assert.NotContains(t, fmt.Sprint(write.Attributes(), turn.Attributes()), private)

		own, all := a.do("GET /metrics", "").body, s.as("watch", viewer).do("GET /metrics", "").body
		for line := range strings.Lines(fmt.Sprintf(`drover_turns_total{status="completed",tenant="a"} 1
			drover_turns_total{status="failed",tenant="a"} 1
			drover_tokens_total{direction="input",tenant="a"} %d
			drover_tool_calls_total{outcome="error",tenant="a"} 1
			drover_decisions_total{action="allow",by="policy",tenant="a"} 2
			drover_sessions{state="hibernated",tenant="a"} 0
			drover_http_requests_total{operation="send-prompt",status="202",tenant="a"} 2
`, done.Tokens.Input)) {
			assert.Contains(t, own, strings.TrimLeft(line, "\t"))
			assert.Contains(t, all, strings.TrimLeft(line, "\t"))
		}
		assert.Contains(t, all, "go_goroutines")
		for line := range strings.Lines(s.as("b", admin).do("GET /metrics", "").body) {
			assert.Regexp(t, `^#|tenant="b"`, line)
		}
	})
}
