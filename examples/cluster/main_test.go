package main

import (
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/bench/testbed"
)

func TestSessionMoves(t *testing.T) {
	etcd, err := testbed.NewEtcd(t.TempDir())
	if errors.Is(err, testbed.ErrNotInstalled) {
		t.Skip(err)
	}
	defer etcd.End(syscall.SIGKILL)
	require.NoError(t, etcd.Start(t.Context()))
	output, err := os.Create(t.TempDir() + "/output")
	require.NoError(t, err)
	defer func(stdout *os.File, args []string) { os.Stdout, os.Args = stdout, args }(os.Stdout, os.Args)
	os.Stdout, os.Args = output, []string{"cluster", etcd.Address}

	main()

	text, err := os.ReadFile(output.Name())
	require.NoError(t, err)
	assert.Regexp(t, `(?s)^sessions moved: 1\non west: .*marzipan`, string(text))
}
