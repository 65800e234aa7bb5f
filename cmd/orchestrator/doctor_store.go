package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/runtime"
)

// worthCompacting is how much of the store must be free, and more than half.
const worthCompacting = 64 << 20

func verify(ctx context.Context, dir string) (runtime.Integrity, error) {
	integrity, err := runtime.Verify(ctx, dir)
	if errors.Is(err, agent.ErrLocked) {
		var answer bytes.Buffer
		if _, err = askServer[struct{}](ctx, dir, verifyPath, &answer, err); err == nil {
			err = codec.Unmarshal(answer.Bytes(), &integrity)
		}
	}
	return integrity, err
}

// checkStore looks where serve would.
func (d *doctor) checkStore(ctx context.Context, data string, simulated bool) {
	var found runtime.Integrity
	dir, err := serviceDir(data, simulated)
	if err == nil {
		found, err = verify(ctx, dir)
	}
	switch {
	case dir == "" || errors.Is(err, agent.ErrNotFound) || errors.Is(err, syscall.ENOTDIR):
		d.report(finding{"store", checkSkipped, err.Error()})
	case errors.Is(err, agent.ErrLocked):
		d.report(finding{"store", checkWarning, "it was not checked: " + err.Error()})
	case err != nil:
		d.report(finding{"store", checkFailed, err.Error()})
	case len(found.Problems) > 0:
		for _, problem := range found.Problems {
			d.report(finding{"store", checkFailed, problem})
		}
		d.report(finding{"store", checkFailed, dir + " was left untouched; restore a backup, or delete the sessions that are named"})
	case found.Unchecked != "":
		d.report(finding{"store", checkWarning, "its records are sound, but its pages were not checked: " + found.Unchecked})
	default:
		d.report(finding{"store", checkOK, fmt.Sprintf("%s is sound (sessions: %d, events: %d, %s)", dir, found.Sessions, found.Events, megabytes(found.FileBytes))})
	}
	if free := found.FileBytes - found.UsedBytes; len(found.Problems) == 0 && free > max(found.UsedBytes, worthCompacting) {
		d.report(finding{"store", checkWarning, megabytes(free) + " of it is free; orchestrator compact gives that back"})
	}
}
