package console

import (
	"crypto/rand"
	"crypto/sha256"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/tokens"
)

const (
	// LinkLife is how long a sign-in link works. It is short because links end up in logs.
	LinkLife = 15 * time.Minute
	// signedInFor is the life of the token that a link gives.
	signedInFor = 12 * time.Hour
)

type link struct {
	tenant string
	role   api.Role
	until  time.Time
}

// links are the unused ones, by their codes' hashes. They end with the process.
type links struct {
	mu     sync.Mutex
	unused map[[sha256.Size]byte]link
}

func (l *links) add(one link) (code string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unused == nil {
		l.unused = map[[sha256.Size]byte]link{}
	}
	maps.DeleteFunc(l.unused, func(_ [sha256.Size]byte, old link) bool { return time.Now().After(old.until) })
	code = rand.Text()
	l.unused[sha256.Sum256([]byte(code))] = one
	return code
}

func (l *links) take(code string) (one link, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := sha256.Sum256([]byte(code))
	one, ok = l.unused[key]
	delete(l.unused, key)
	return one, ok && time.Now().Before(one.until)
}

// Link returns a URL that signs one browser in, within LinkLife. The base is the
// console's own URL, without a final slash.
func (c *Console) Link(base, tenant string, role api.Role) string {
	// A browser keeps the fragment from proxies and from other sites.
	return base + "/#/link/" + c.links.add(link{tenant, role, time.Now().Add(LinkLife)})
}

// signIn trades a link's code, sent as a bearer token, for a real token.
func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	code, _ := tokens.Bearer(r) // none matches no link
	one, ok := c.links.take(code)
	if !ok || c.config.Tokens == nil {
		refuse(w, http.StatusUnauthorized, api.ErrUnauthenticated, "that link was used already, or has expired")
		return
	}
	issued, err := c.config.Tokens.Create(r.Context(), one.tenant, api.NewToken{Role: one.role, Name: "console", ExpiresIn: signedInFor})
	if err != nil {
		refuse(w, http.StatusInternalServerError, agent.FaultOf(err).Code, "no token could be made; orchestrator token create says why")
		return
	}
	answer(w, http.StatusCreated, "application/json", issued)
}

func refuse(w http.ResponseWriter, status int, code agent.Code, detail string) {
	answer(w, status, "application/problem+json", api.Problem{Status: status, Title: http.StatusText(status), Code: code, Detail: detail})
}

func answer(w http.ResponseWriter, status int, mediaType string, body any) {
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_, _ = w.Write(codec.MustMarshal(body))
}
