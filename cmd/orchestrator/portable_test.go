package main

import (
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent/agenttest"
	"github.com/drover-runtime/drover/internal/testkit"
)

func TestExportAndImport(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	s := u.serve(nil)
	id := u.local("start", "--mode", "unrestricted")
	u.local("prompt", id, "Go."+agenttest.Script("run echo kept > notes"))
	assert.JSONEq(t, `{"session": "`+id+`", "file": "one.tgz", "notes": []}`, u.local("export", "--json", id, "one.tgz"))
	assert.Equal(t, fs.FileMode(0o600), testkit.Must(os.Stat(u.path("one.tgz"))).Mode())
	piped := u.start("export", "--data", "data", id, "-").exits(0).stdout.String()

	u.write("half.tgz", piped[:len(piped)/2])
	for args, want := range map[string]string{
		"export " + id + " one.tgz": "one.tgz exists",
		"import one.tgz":            "is here already",
		"import half.tgz":           "cut short",
		"import none.tgz":           "no such file",
		"import repo":               "is a folder",
	} {
		assert.Contains(t, u.start(strings.Fields(args+" --data data")...).exits(2).stderr.String(), want)
	}
	u.start("export", "--data", "data", "ses_none", "new.tgz").exits(1)
	assert.Empty(t, u.glob("*new.tgz*"))
	u.local("shutdown")
	s.exits(0)

	require.NoError(t, os.RemoveAll(u.path("data")))
	s = u.serve(nil)
	importing := u.command("import", "--data", "data", "-")
	importing.Stdin = strings.NewReader(piped)
	require.NoError(t, importing.Start())
	assert.Equal(t, id+"\n", importing.exits(0).stdout.String())
	assert.Contains(t, u.local("prompt", id, "Go."+agenttest.Script("run cat notes", "echo")), "kept")
	u.local("shutdown")
	s.exits(0)
}
