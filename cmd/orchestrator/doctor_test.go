package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/fleet"
)

func TestDoctorStartsTheCLI(t *testing.T) {
	onBothCLIs(t, func(u user, model *agenttest.Model, cli agent.CLI) {
		u.writeFleet(cli, fleet.Task{ID: "a", Prompt: "Work"})
		assert.Regexp(u, `^ok +cli +(simulator|\d+\.\d+).*\nok +signed in .*\nok +start `, u.start("doctor", "fleet.yaml").exits(0).stdout.String())
		assert.Empty(u, model.Requests())

		u.write("autohand.json", "{}")
		assert.Regexp(u, "failed +signed in .*autohand login", u.start("doctor", "fleet.yaml").exits(1).stdout.String())
		assert.Empty(u, u.glob("*/*"), "nothing is left behind")
	})
}

func TestDoctorSaysWhatToDo(t *testing.T) {
	u := newUser(t)
	u.write("file", "")
	assert.Regexp(t, `failed +cli .*install Autohand Code.*\nskipped +signed in`, u.start("doctor", "--cli", "no-such-cli").exits(1).stdout.String())
	assert.Regexp(t, `"check":"data","status":"failed".*--data`, u.start("doctor", "--simulate", "--json", "--data", "file/data").exits(1).stdout.String())
}
