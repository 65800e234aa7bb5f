package main

import (
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/internal/testkit"
)

func TestPrintedLinkSignsInAndAVisitStartsTheSample(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	s := u.serve(nil)
	web := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	status := func(method, path, token string) int {
		request := testkit.Must(http.NewRequestWithContext(t.Context(), method, s.url+path, nil))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := web.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	s.stdout.await(t, "/#/link/", 1)
	code := regexp.MustCompile(`/#/link/(\w+)`).FindStringSubmatch(s.stdout.String())[1]
	assert.Equal(t, http.StatusCreated, status(http.MethodPost, "/console/sign-in", code))
	assert.Contains(t, u.local("token", "list"), "admin")
	assert.NotContains(t, u.local("ps"), "sample/")

	assert.Equal(t, http.StatusOK, status(http.MethodGet, "/", ""))
	for poll, limit := time.Tick(20*time.Millisecond), time.Now().Add(time.Minute); !strings.Contains(u.local("approvals"), "tar -czf"); <-poll {
		require.True(t, time.Now().Before(limit), "the sample fleet asked for nothing")
	}
	u.local("shutdown")
	s.exits(0)
	assert.Empty(t, u.agents())
}
