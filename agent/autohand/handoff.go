package autohand

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"os"
	"path"
	"strings"
	"time"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/drover-runtime/drover/agent"
)

const handoffLife = 10 * time.Minute

var (
	tokenPattern     = lazy.Regexp(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	extensionPattern = lazy.Regexp(`^[a-p]{32}$`)
)

// Handoffs is a folder of open handoffs.
type Handoffs struct {
	root   Home
	dir    string
	hashed bool
}

// Handoffs returns those that the browser extension looks for. It needs each
// token in plain text.
func (s Shelf) Handoffs() Handoffs {
	return Handoffs{s.root, path.Join(s.state, "chrome", "handoffs"), false}
}

// PrivateHandoffs returns handoffs that keep only a hash of each token.
func PrivateHandoffs(dir string) Handoffs { return Handoffs{Home{dir}, "handoffs", true} }

type handoffRecord struct {
	Token         string    `json:"token,omitempty"`
	SessionID     string    `json:"sessionId"`
	WorkspaceRoot string    `json:"workspaceRoot"`
	CreatedAt     time.Time `json:"createdAt"`
	ExpiresAt     time.Time `json:"expiresAt"`
}

func (h Handoffs) name(token string) string {
	if h.hashed {
		sum := sha256.Sum256([]byte(token))
		token = hex.EncodeToString(sum[:])
	}
	return token + ".json"
}

// NewHandoff makes a token, and keeps it nowhere.
func NewHandoff(savedID string) agent.Handoff {
	return agent.Handoff{Token: newUUID(), SavedSession: savedID, ExpiresAt: time.Now().UTC().Add(handoffLife)}
}

// ErrNoHandoff is what a token gives that is not open.
var ErrNoHandoff error = &agent.Fault{Code: agent.ErrNotFound, Message: "there is no such handoff: it was used, or has expired"}

// Offer opens a handoff of a saved session.
func (h Handoffs) Offer(savedID, workspace string) (agent.Handoff, error) {
	offer := NewHandoff(savedID)
	record := handoffRecord{SessionID: savedID, WorkspaceRoot: workspace, CreatedAt: time.Now().UTC(), ExpiresAt: offer.ExpiresAt}
	if !h.hashed {
		record.Token = offer.Token
	}
	text, _ := json.Marshal(record)
	return offer, h.root.with(func(root *os.Root) error {
		h.open(root)
		return writeWhole(root, path.Join(h.dir, h.name(offer.Token)), content(text))
	})
}

// open returns the handoffs by their files' names, and drops the expired ones.
func (h Handoffs) open(root *os.Root) map[string]handoffRecord {
	records := map[string]handoffRecord{}
	for _, name := range entries(root.OpenFile, h.dir) {
		var record handoffRecord
		switch {
		case !strings.HasSuffix(name, ".json") || readJSON(root, path.Join(h.dir, name), &record) != nil:
		case time.Now().Before(record.ExpiresAt):
			records[name] = record
		default:
			_ = root.Remove(path.Join(h.dir, name))
		}
	}
	return records
}

// Find returns the saved session of a token, or with none, of the latest
// handoff. The token stays good until spend is called.
func (h Handoffs) Find(token string) (savedID string, spend func() error, err error) {
	if token != "" && !tokenPattern().MatchString(token) {
		return "", nil, agent.Errorf(agent.ErrInvalid, "that is not a handoff token")
	}
	var found handoffRecord
	_ = h.root.with(func(root *os.Root) error {
		for name, record := range h.open(root) {
			if name == h.name(token) || token == "" && record.CreatedAt.After(found.CreatedAt) {
				found = record
				spend = func() error {
					return h.root.with(func(root *os.Root) error { return root.Remove(path.Join(h.dir, name)) })
				}
			}
		}
		return nil
	})
	if spend == nil {
		return "", nil, ErrNoHandoff
	}
	return found.SessionID, spend, nil
}

// HandoffURL returns the address that opens a token in the browser extension
// with the given ID, or else on Autohand's page for it, less the token at its end.
func HandoffURL(extensionID string) (string, error) {
	switch {
	case extensionID == "":
		return "https://autohand.ai/chrome/installed?handoff=", nil
	case !extensionPattern().MatchString(extensionID):
		return "", agent.Errorf(agent.ErrInvalid, "%.40q is not a Chrome extension's ID", extensionID)
	}
	return "chrome-extension://" + extensionID + "/sidepanel.html?handoff=", nil
}
