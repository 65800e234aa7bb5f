package client_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/cursor"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/server/client"
)

// The server's tests use the client throughout. These are for what only a bad
// network or a proxy does.
func TestMain(m *testing.M) { Main(m) }

func TestStreamResumesAfterACutAProxysErrorAndSilence(t *testing.T) {
	at := func(seq uint64) string { return cursor.At(cursor.Position{Seq: seq}).String() }
	event := func(seq uint64) string {
		return fmt.Sprintf("id: %[1]s\ndata: {\"seq\": %[2]d, \"cursor\": %[1]q}\n", at(seq), seq)
	}
	var connections atomic.Int32
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		n := connections.Add(1) - 1
		if n > 1 {
			assert.Equal(t, at(1), r.FormValue("after"))
		}
		switch n {
		case 0:
			http.Error(w, `{"status": 503, "code": "unavailable"}`, http.StatusServiceUnavailable)
		case 1:
			fmt.Fprint(w, event(1), "\n", event(2), ": it lacks its blank line\n")
		case 2:
			http.Error(w, "<html>Bad gateway</html>", http.StatusBadGateway)
		case 3:
			assert.NoError(t, http.NewResponseController(w).Flush())
			<-r.Context().Done()
		default:
			fmt.Fprint(w, event(2), "\nevent: end\ndata: {}\n\n")
		}
	}))
	defer web.Close()
	var got []uint64
	for event, err := range Must(client.New(client.Config{URL: web.URL, HTTP: web.Client(), Silence: time.Second})).Events(t.Context(), client.Stream{}) {
		got = append(got, Must(event, err).Seq)
	}
	assert.Equal(t, []uint64{1, 2}, got)
}

func TestWrongAddressesFailAtOnce(t *testing.T) {
	for _, address := range []string{"", "localhost:7420", "ftp://host", "http://user:secret@host"} {
		_, err := client.New(client.Config{URL: address})
		assert.ErrorIs(t, err, agent.ErrInvalid, address)
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	c := Must(client.New(client.Config{URL: web.URL, HTTP: web.Client(), Reconnect: time.Hour}))
	_, err := c.Me(t.Context())
	assert.ErrorContains(t, err, "does not answer as Drover does")
	web.Close()
	_, err = c.Session("a").Turn(1).Wait(t.Context())
	assert.ErrorIs(t, err, client.ErrUnreachable)
}
