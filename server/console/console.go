// Package console is Drover's web console: a page, embedded in the binary, that
// is a client of the HTTP API like any other. docs/console.md describes it.
package console

import (
	"net"
	"net/http"
	"net/netip"
	"strings"

	"github.com/drover-runtime/drover/server/tokens"
)

// contentPolicy lets the page load only its own files, and makes the browser
// refuse any attempt to turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Config sets up a Console. It needs an API.
type Config struct {
	// API gets every request that is not for the console. It is a *server.Server,
	// or a handler that leads to one.
	API http.Handler
	// Tokens is where sign-in links get their tokens. Without it, no link works.
	Tokens *tokens.Keyring
	// AnyHost serves the console under any host name without TLS, as behind a proxy.
	AnyHost bool
	// Opened is called each time that the page is loaded.
	Opened func()
}

// Console serves the page at / and its files under /console/, in front of the API.
type Console struct {
	config Config
	own    http.Handler
	links  links
}

// New returns a Console.
func New(config Config) *Console {
	c, mux := &Console{config: config}, http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		if config.Opened != nil {
			config.Opened()
		}
		serveFile(w, r, pageFile)
	})
	mux.HandleFunc("GET /console/{file...}", func(w http.ResponseWriter, r *http.Request) { serveFile(w, r, r.PathValue("file")) })
	mux.HandleFunc("POST /console/sign-in", c.signIn)
	c.own = http.NewCrossOriginProtection().Handler(mux)
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/" && !strings.HasPrefix(r.URL.Path, "/console/") {
		c.config.API.ServeHTTP(w, r)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	if r.TLS == nil && !c.config.AnyHost && mayBeRebound(r.Host) {
		http.Error(w, "Without TLS, the console answers only at localhost or an IP address. Behind a proxy, pass --allow-plaintext.", http.StatusMisdirectedRequest)
		return
	}
	c.own.ServeHTTP(w, r)
}

// mayBeRebound reports a name that another site could have pointed at this server.
func mayBeRebound(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err != nil && !strings.EqualFold(host, "localhost")
}
