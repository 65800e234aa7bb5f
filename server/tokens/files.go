package tokens

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// InDir returns the keyring of a data directory. Each token is a file, which is
// read at every use, so that one process can change what another serves.
func InDir(data string) *Keyring { return New(files(filepath.Join(data, "tokens"))) }

type files string

const extension = ".json"

func (f files) path(id string) string { return filepath.Join(string(f), id+extension) }

func (f files) Put(_ context.Context, record Record) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return fmt.Errorf("make the folder for tokens: %w", err)
	}
	return f.settle(renameio.WriteFile(f.path(record.ID), codec.MustMarshal(record), 0o600, renameio.WithTempDir(string(f))))
}

func (f files) Delete(_ context.Context, id string) error { return f.settle(os.Remove(f.path(id))) }

// settle puts a change to the folder on disk, or a power cut could undo a revocation.
func (f files) settle(changed error) error {
	if changed != nil {
		return explain(changed)
	}
	dir, err := os.Open(string(f))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

func explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return agent.ErrNotFound
	}
	return err
}

func (f files) Get(_ context.Context, id string) (record Record, err error) {
	data, err := os.ReadFile(f.path(id))
	if err != nil {
		return record, explain(err)
	}
	if err := codec.Unmarshal(data, &record); err != nil {
		return record, fmt.Errorf("%s is damaged; remove it: %w", f.path(id), err)
	}
	return record, nil
}

func (f files) List(ctx context.Context) (records []Record, err error) {
	entries, err := os.ReadDir(string(f))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		id, _ := strings.CutSuffix(entry.Name(), extension)
		if !validID.MatchString(id) {
			continue
		}
		if record, err := f.Get(ctx, id); err == nil {
			records = append(records, record)
		} else if !errors.Is(err, agent.ErrNotFound) { // else it was revoked meanwhile
			return nil, err
		}
	}
	return records, nil
}
