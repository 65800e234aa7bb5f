// Package tokens issues and checks bearer tokens. Only their hashes are kept.
package tokens

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server/api"
)

// MaxPerTenant bounds a tenant's tokens.
const MaxPerTenant = 1000

// Record is a token as it is stored.
type Record struct {
	api.Token
	SHA256 []byte `json:"sha256"`
}

// Store keeps records by their ID, which is safe as a file's name. Get and
// Delete give agent.ErrNotFound for an unknown one. Several processes may share it.
type Store interface {
	Put(ctx context.Context, record Record) error
	Get(ctx context.Context, id string) (Record, error)
	List(ctx context.Context) ([]Record, error)
	Delete(ctx context.Context, id string) error
}

// Keyring is the tokens in a Store.
type Keyring struct{ store Store }

// New returns the keyring in a store.
func New(store Store) *Keyring { return &Keyring{store} }

// A secret is its token's ID, an underscore and 130 random bits, which is too
// many to guess, so that a fast hash will do.
var validID = regexp.MustCompile(`^tok_[a-z2-7]{12}$`)

func hash(secret string) []byte {
	sum := sha256.Sum256([]byte(secret))
	return sum[:]
}

// Create issues a token.
func (k *Keyring) Create(ctx context.Context, tenant string, wanted api.NewToken) (issued api.IssuedToken, err error) {
	if err := errors.Join(runtime.CheckTenantName(tenant), wanted.Role.Validate()); err != nil {
		return issued, err
	}
	others, err := k.List(ctx, tenant)
	switch {
	case err != nil:
		return issued, err
	case len(wanted.Name) > agent.MaxNameBytes:
		return issued, agent.Errorf(agent.ErrInvalid, "name is longer than %d bytes", agent.MaxNameBytes)
	case wanted.ExpiresIn < 0:
		return issued, agent.Errorf(agent.ErrInvalid, "expires_in cannot be negative")
	case len(others) >= MaxPerTenant:
		return issued, agent.Errorf(agent.ErrQuota, "tenant %s has %d tokens, which is the limit; revoke some", tenant, len(others))
	}
	token := api.Token{ID: "tok_" + strings.ToLower(rand.Text()[:12]), Tenant: tenant, Role: wanted.Role, Name: wanted.Name, CreatedAt: time.Now().UTC()}
	if wanted.ExpiresIn > 0 {
		token.ExpiresAt = token.CreatedAt.Add(wanted.ExpiresIn)
	}
	secret := token.ID + "_" + rand.Text()
	if err := k.store.Put(ctx, Record{token, hash(secret)}); err != nil {
		return issued, err
	}
	return api.IssuedToken{Token: token, Secret: secret}, nil
}

// List returns a tenant's tokens, or with no name all of them, oldest first.
func (k *Keyring) List(ctx context.Context, tenant string) (found []api.Token, err error) {
	records, err := k.store.List(ctx)
	for _, record := range records {
		if tenant == "" || record.Tenant == tenant {
			found = append(found, record.Token)
		}
	}
	slices.SortFunc(found, func(a, b api.Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return found, err
}

// Revoke ends one of a tenant's tokens, or with no name, anyone's.
func (k *Keyring) Revoke(ctx context.Context, tenant, id string) error {
	record, err := k.get(ctx, id)
	if errors.Is(err, agent.ErrNotFound) || err == nil && tenant != "" && record.Tenant != tenant {
		// Cut short, in case it is a whole secret.
		return agent.Errorf(agent.ErrNotFound, "there is no token with the ID %.16q", id)
	} else if err != nil {
		return err
	}
	return k.store.Delete(ctx, id)
}

// MoveTo gives all tokens to another keyring, where they go on working.
func (k *Keyring) MoveTo(ctx context.Context, other *Keyring) error {
	records, err := k.store.List(ctx)
	for i := 0; err == nil && i < len(records); i++ {
		if err = other.store.Put(ctx, records[i]); err == nil {
			err = k.store.Delete(ctx, records[i].ID)
		}
	}
	return err
}

func (k *Keyring) get(ctx context.Context, id string) (Record, error) {
	if !validID.MatchString(id) {
		return Record{}, agent.ErrNotFound
	}
	return k.store.Get(ctx, id)
}

// Check returns the token that has the secret, or api.ErrUnauthenticated.
func (k *Keyring) Check(ctx context.Context, secret string) (api.Token, error) {
	record, err := k.get(ctx, secret[:max(0, strings.LastIndexByte(secret, '_'))])
	switch {
	case err != nil && !errors.Is(err, agent.ErrNotFound):
		return api.Token{}, err
	case err != nil || subtle.ConstantTimeCompare(record.SHA256, hash(secret)) != 1:
		return api.Token{}, agent.Errorf(api.ErrUnauthenticated, "the token is wrong, or was revoked")
	case !record.ExpiresAt.IsZero() && time.Now().After(record.ExpiresAt):
		return api.Token{}, agent.Errorf(api.ErrUnauthenticated, "the token expired at %s", record.ExpiresAt.Format(time.RFC3339))
	}
	return record.Token, nil
}

// Bearer returns the secret in a request's Authorization header.
func Bearer(r *http.Request) (string, error) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", agent.Errorf(api.ErrUnauthenticated, "a token is needed: send Authorization: Bearer TOKEN")
	}
	return strings.TrimSpace(secret), nil
}

// Authenticate identifies a request by its bearer token.
func (k *Keyring) Authenticate(r *http.Request) (api.Identity, error) {
	secret, err := Bearer(r)
	if err != nil {
		return api.Identity{}, err
	}
	token, err := k.Check(r.Context(), secret)
	name := token.ID
	if token.Name != "" {
		name = token.Name + " (" + token.ID + ")"
	}
	return api.Identity{Tenant: token.Tenant, Role: token.Role, Name: name}, err
}
