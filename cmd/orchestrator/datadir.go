package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
)

// runsDir holds a data directory for each run that was not given one.
func runsDir() (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("%w: there is no place for a data directory, since %w; pass --data", agent.ErrInvalid, err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "drover", "runs"), nil
}

// defaultDataDir names a new folder outside the fleet's workspaces.
func defaultDataDir(f *fleet.Fleet, temporary bool) (string, error) {
	name := time.Now().Format("20060102-150405-") + strings.ToLower(rand.Text()[:10])
	if dir := filepath.Join(os.TempDir(), "drover-"+name); temporary && f.CheckDataDir(dir) == nil {
		return dir, nil
	}
	runs, err := runsDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(runs, name)
	if err := f.CheckDataDir(dir); err != nil {
		return "", fmt.Errorf("%w, with --data", err)
	}
	return dir, nil
}
