package console_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/console"
	"github.com/drover-runtime/drover/server/tokens"
)

var teapot = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })

// ask calls the handler itself, with pairs of a header and its value.
func ask(c *console.Console, method, url string, headers ...string) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequest(method, url, nil), httptest.NewRecorder()
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	c.ServeHTTP(recorder, request)
	return recorder
}

func TestFilesAndHosts(t *testing.T) {
	c := console.New(console.Config{API: teapot})
	for url, status := range map[string]int{
		"http://localhost:7420/": http.StatusOK, "http://[::1]/console/main.js": http.StatusOK, "https://drover.example/": http.StatusOK,
		"http://rebound.example:7420/": http.StatusMisdirectedRequest, "http://127.0.0.1.example/console/main.js": http.StatusMisdirectedRequest,
		"http://localhost/console/core": http.StatusNotFound, "http://drover.example/v1/me": http.StatusTeapot,
	} {
		assert.Equal(t, status, ask(c, http.MethodGet, url).Code, url)
	}
	assert.Equal(t, http.StatusOK, ask(console.New(console.Config{API: teapot, AnyHost: true}), http.MethodGet, "http://proxy.example/").Code)

	page := ask(c, http.MethodGet, "http://localhost/").Header()
	assert.Contains(t, page.Get("Content-Security-Policy"), "default-src 'none'")
	assert.Contains(t, page.Get("Content-Security-Policy"), "require-trusted-types-for")
	assert.NotContains(t, page.Get("Content-Security-Policy"), "unsafe")
	assert.Equal(t, http.StatusNotModified, ask(c, http.MethodGet, "http://localhost/", "If-None-Match", page.Get("ETag")).Code)
}

func TestLinkWorksOnceForAWhileAndFromThisSiteOnly(t *testing.T) {
	keyring := tokens.InDir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		c := console.New(console.Config{API: teapot, Tokens: keyring})
		redeem := func(link string, headers ...string) int {
			code := strings.TrimPrefix(link, "/#/link/")
			return ask(c, http.MethodPost, "http://localhost/console/sign-in", append(headers, "Authorization", "Bearer "+code)...).Code
		}
		link, late := c.Link("", "acme", api.Viewer), c.Link("", "acme", api.Admin)
		assert.Equal(t, http.StatusUnauthorized, redeem(""))
		assert.Equal(t, http.StatusForbidden, redeem(link, "Sec-Fetch-Site", "cross-site"))
		assert.Equal(t, http.StatusCreated, redeem(link))
		assert.Equal(t, http.StatusUnauthorized, redeem(link))
		time.Sleep(console.LinkLife + time.Second) // on synctest's clock
		assert.Equal(t, http.StatusUnauthorized, redeem(late))

		issued, err := keyring.List(t.Context(), "acme")
		if assert.NoError(t, err) && assert.Len(t, issued, 1) {
			assert.Equal(t, api.Viewer, issued[0].Role)
			assert.NotZero(t, issued[0].ExpiresAt)
		}
	})
}
