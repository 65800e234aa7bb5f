package server_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/server"
	"github.com/drover-runtime/drover/server/api"
	"github.com/drover-runtime/drover/server/client"
)

func withTenants(tenants map[string]runtime.TenantConfig) Option {
	return func(c *runtime.Config) {
		c.Tenants = func(_ context.Context, name string) (runtime.TenantConfig, error) {
			if config, ok := tenants[name]; ok {
				return config, nil
			}
			return runtime.TenantConfig{}, agent.ErrNotFound
		}
	}
}

func TestUnrestrictedTenantReachesNothingOfAnotherThroughTheAPI(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		NeedConfinement(t)
		ours, theirs := r.Folder("repo/readme", "Hello"), r.Folder("private.txt", private, "skill/SKILL.md", private)
		require.NoError(t, os.Symlink(theirs, ours+"/link"))
		withTenants(map[string]runtime.TenantConfig{"a": {Root: ours}, "b": {Root: theirs}})(&r.Config)
		r.Reopen()
		s := serve(r, server.Config{})
		a, b := s.as("a", admin), s.as("b", admin)
		victim := Must(b.Start(r.Ctx, api.NewSession{Workspace: "."}))
		b.run(victim.ID, "say "+private)

		for _, wanted := range []api.NewSession{
			{Workspace: theirs}, {Workspace: "link"}, {Workspace: "link", Isolation: agent.Copy}, {Workspace: "repo/../.."},
			{Workspace: r.Config.Dir}, {AddDirs: []string{"link"}}, {Skills: []string{theirs + "/skill"}},
		} {
			_, err := a.Start(r.Ctx, wanted)
			assert.ErrorIs(t, err, agent.ErrDenied, "%+v", wanted)
		}

		spy := a.start(Unrestricted)
		path := "/v1/sessions/" + spy.ID
		assert.ErrorIs(t, a.Call(r.Ctx, http.MethodPost, path+"/attach", api.Conversation{ID: victim.SavedSession}, nil), agent.ErrNotFound)
		assert.ErrorIs(t, a.Call(r.Ctx, http.MethodPost, path+"/skills", api.Name{Name: theirs + "/skill"}, nil), agent.ErrDenied)
		var offer agent.Handoff
		require.NoError(t, b.Call(r.Ctx, http.MethodPost, "/v1/sessions/"+victim.ID+"/handoff", nil, &offer))
		for _, claim := range []api.HandoffClaim{{Token: offer.Token}, {Latest: true}} {
			assert.ErrorIs(t, a.Call(r.Ctx, http.MethodPost, path+"/handoff/attach", claim, nil), agent.ErrNotFound)
		}

		// The agent plants links, in the hope that the host follows them for its caller.
		Write(spy.Workspace, "probe", fmt.Sprintf(`ln -s %[1]s/private.txt file; ln -s %[1]s folder
			cat file %[2]s/tokens/%[3]s.json %[2]s/drover.db > stolen; echo '{}' > %[2]s/tokens/tok_aaaaaaaaaaaa.json`, theirs, r.Config.Dir, b.token.ID))
		turn := Must(a.Session(spy.ID).Send(r.Ctx, agent.Prompt{Text: "Look." + agenttest.Script("run sh probe; true", "read file"), Files: []string{"file"}}))
		Must(a.Session(spy.ID).Turn(turn.ID).Wait(r.Ctx))
		require.FileExists(t, spy.Workspace+"/stolen")
		assert.Empty(t, Read(spy.Workspace, "stolen"))
		assert.NoFileExists(t, r.Config.Dir+"/tokens/tok_aaaaaaaaaaaa.json")
		assert.False(t, r.LastRequest().Holds(private))
		var fork agent.SessionInfo
		require.NoError(t, a.Call(r.Ctx, http.MethodPost, path+"/fork", nil, &fork))
		for _, read := range []string{
			path + "/diff", "/v1/sessions/" + fork.ID + "/diff", path + "/messages", "/v1/events?follow=false", "/v1/audit/export",
			"/v1/audit?session=" + victim.ID, "/v1/approvals?all=true&session=" + victim.ID, "/v1/sessions?search=" + victim.ID,
		} {
			got := a.do("GET "+read, "")
			assert.Equal(t, http.StatusOK, got.status, read)
			assert.NotRegexp(t, private+"|"+victim.ID, got.body, read)
		}
		for _, conversation := range []string{victim.SavedSession, "..%2F..%2F" + victim.SavedSession} {
			got := a.do("GET "+path+"/messages?conversation="+conversation, "")
			assert.Contains(t, []int{http.StatusNotFound, http.StatusUnprocessableEntity}, got.status, got.body)
		}
	})
}

func TestHibernatedSessionIsReadAsleepAndWakesWithItsMemory(t *testing.T) {
	EachCLI(t, func(t *testing.T, r *Rig) {
		NeedConfinement(t)
		a := serve(r, server.Config{}).as("a", operator)
		before := a.start(Unrestricted)
		session := a.Session(before.ID)
		a.run(before.ID, "say The word is quince.")
		Must(session.Hibernate(r.Ctx))
		assert.NotEmpty(t, Must(collect(session.Events(r.Ctx, client.Stream{NoFollow: true}))))
		assert.Contains(t, a.do("GET /v1/sessions/"+before.ID+"/messages", "").body, "quince")
		assert.Equal(t, agent.StateHibernated, Must(session.Info(r.Ctx)).State)
		assert.Empty(t, r.Processes())

		assert.Equal(t, "Awake.", a.run(before.ID, "say Awake."))
		assert.True(t, r.LastRequest().Holds("quince"))
		assert.Equal(t, before.SavedSession, Must(session.Info(r.Ctx)).SavedSession)
	})
}
