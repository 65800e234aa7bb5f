package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/spf13/cobra"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
	"github.com/drover-runtime/drover/server/tokens"
)

// Commands that are run by the data directory's owner reach serve by a socket
// there. It also asks for the key beside it: agents run as the same user, and
// confinement keeps them from reading a file, but not from connecting to a socket.
const (
	ownerSocket = "serve.sock"
	ownerFile   = "serve.json"
)

// ownerNote is the content of ownerFile. It stays when serve has gone.
type ownerNote struct {
	Key   string     `json:"key"`
	Flags serveFlags `json:"flags"`
}

// ownerRoutes are the API, and what only the owner may do.
func (s *service) ownerRoutes(handler *server.Server, quit func()) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", handler)
	s.upkeepRoutes(mux)
	mux.HandleFunc("POST "+drainPath, s.drainRoute)
	mux.HandleFunc("POST /owner/recheck", func(http.ResponseWriter, *http.Request) { handler.Recheck() })
	mux.HandleFunc("POST /owner/shutdown", func(w http.ResponseWriter, _ *http.Request) {
		defer quit()
		if err := s.closer.Close(); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	})
	return mux
}

func dataFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data", "", "the server's data `DIR` (default: $DROVER_DATA, or drover/serve in the user's state folder)")
}

// serviceDir is the data directory of serve. Simulated sessions have a default
// of their own, so that the real CLI is never handed one.
func serviceDir(flag string, simulated bool) (string, error) {
	if dir := cmp.Or(flag, os.Getenv("DROVER_DATA")); dir != "" {
		return filepath.Abs(dir)
	}
	runs, err := runsDir()
	if simulated {
		return filepath.Join(filepath.Dir(runs), "serve-simulated"), err
	}
	return filepath.Join(filepath.Dir(runs), "serve"), err
}

// atSocket gives use a name for the socket that is short enough for the kernel.
func atSocket[T any](dir string, use func(path string) (T, error)) (result T, err error) {
	path := filepath.Join(dir, ownerSocket)
	if len(path) < len(syscall.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	folder, err := os.Open(dir)
	if err != nil {
		return result, err
	}
	defer folder.Close()
	short := fmt.Sprint("/proc/self/fd/", folder.Fd())
	if _, err := os.Stat(short); err != nil {
		return result, agent.Errorf(agent.ErrInvalid, "the path %s is too long for a socket here; use a shorter data directory", path)
	}
	return use(filepath.Join(short, ownerSocket))
}

type ownerListener struct {
	net.Listener
	key string
}

// listenForOwner needs the data directory to be open, whose lock shows that a
// socket found there is a dead server's.
func listenForOwner(flags serveFlags) (*ownerListener, error) {
	// The key stays, or a client that read it just before a restart would be refused.
	before, _ := readOwnerNote(flags.data)
	note := ownerNote{cmp.Or(before.Key, rand.Text()), flags}
	for _, path := range []*string{&note.Flags.Config, &note.Flags.Root} {
		if absolute, err := filepath.Abs(*path); err == nil && *path != "" {
			*path = absolute
		}
	}
	if err := renameio.WriteFile(filepath.Join(flags.data, ownerFile), codec.MustMarshal(note), 0o600, renameio.WithTempDir(flags.data)); err != nil {
		return nil, err
	}
	return atSocket(flags.data, func(path string) (*ownerListener, error) {
		_ = os.Remove(path) // if it stays, listening says so
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false) // by then the name may be another's
		return &ownerListener{listener, note.Key}, nil
	})
}

type ownerKey struct{}

// guard lets in the token KEY.TENANT, as that tenant's admin.
func (l *ownerListener) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		secret, _ := tokens.Bearer(r)
		key, tenant, _ := strings.Cut(secret, ".")
		if subtle.ConstantTimeCompare([]byte(key), []byte(l.key)) != 1 {
			http.Error(w, "this socket is for the owner of the data directory", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), ownerKey{}, api.Identity{Tenant: tenant, Role: api.Admin, Name: "owner"})))
	})
}

func ownerOf(r *http.Request) (who api.Identity, isOwner bool) {
	who, isOwner = r.Context().Value(ownerKey{}).(api.Identity)
	return who, isOwner
}

func readOwnerNote(dir string) (note ownerNote, err error) {
	data, err := os.ReadFile(filepath.Join(dir, ownerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return note, agent.Errorf(agent.ErrInvalid, "no server has run on %s; start one with orchestrator serve, or pass --data or --server", dir)
	} else if err != nil {
		return note, err
	}
	err = codec.Unmarshal(data, &note)
	note.Flags.data = dir
	return note, err
}

var errNoServer = errors.New("no server is running")

// ownerTransport makes a connection for each request, so that it outlasts a restart.
type ownerTransport struct{ dir, tenant string }

func (t ownerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	note, err := readOwnerNote(t.dir)
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+note.Key+"."+t.tenant)
	return (&http.Transport{DisableKeepAlives: true, DialContext: t.dial}).RoundTrip(r)
}

func (t ownerTransport) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	conn, err := atSocket(t.dir, func(path string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", path) })
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w on %s", errNoServer, t.dir)
	}
	return conn, err
}

// ownerClient calls the server of a data directory. An empty tenant is the default one.
func ownerClient(dir, tenant string) (*client.Client, error) {
	tenant = cmp.Or(tenant, runtime.DefaultTenant)
	if _, err := readOwnerNote(dir); err != nil {
		return nil, err
	}
	if err := runtime.CheckTenantName(tenant); err != nil {
		return nil, err
	}
	return client.New(client.Config{URL: "http://local", HTTP: &http.Client{Transport: ownerTransport{dir, tenant}}})
}

// callOwner makes a request of ownerRoutes. It is errNoServer if none is running.
func callOwner(ctx context.Context, dir, path string) error {
	c, err := ownerClient(dir, "")
	if err != nil {
		return err
	}
	return c.Call(ctx, http.MethodPost, path, nil, nil)
}
