package actors

import (
	"context"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/portable"
	"github.com/drover-runtime/drover/internal/session"
	"github.com/drover-runtime/drover/store"
)

const manifestFile = "backup.json"

// manifest is a backup's last entry.
type manifest struct {
	// Dir is the data directory that it was made of.
	Dir string `json:"dir"`
	// Deleted are in the copy of the store, but were gone before the end, so their
	// folders may not be whole.
	Deleted []storedSession `json:"deleted,omitzero"`
}

type storedSession struct {
	Tenant string `json:"tenant"`
	ID     string `json:"id"`
	// folder is relative to the data directory.
	folder string
}

// Summary is the outcome of a backup or a restore.
type Summary struct {
	Sessions int
	Notes    []string
}

func folderOf(tenant string, state *session.State) string {
	return path.Join("tenants", tenant, "sessions", state.Dir)
}

// storedSessions lists those of a store that is not in use.
func storedSessions(dir string) (sessions []storedSession, err error) {
	reader, err := store.OpenReader(dir)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	err = reader.Sessions(func(tenant string, record store.Record, err error) error {
		if err != nil {
			return fmt.Errorf("session %s: %w", record.Info.ID, err)
		}
		state, err := session.Restore(record)
		if err == nil {
			sessions = append(sessions, storedSession{tenant, record.Info.ID, folderOf(tenant, state)})
		}
		return err
	})
	return sessions, err
}

// Backup archives a data directory, given by its real path. The store is copied
// first: conversations only grow, so each holds at least what its record says.
func Backup(ctx context.Context, source *store.Reader, dir string, to io.Writer) (summary Summary, err error) {
	w := archive.NewWriter(ctx, to)
	var sessions []storedSession
	err = source.WithCopy(dir, func(scratch string) (err error) {
		if sessions, err = storedSessions(scratch); err != nil {
			return err
		}
		return w.Tree(".", scratch, nil)
	})
	if err != nil {
		return summary, err
	}
	folders := map[string]bool{}
	for _, each := range sessions {
		folders[each.folder] = true
	}
	if err := w.Tree(".", dir, func(name string) bool { return !backedUp(name, folders) }); err != nil {
		return summary, err
	}
	contents := manifest{Dir: dir}
	for _, each := range sessions {
		if has, err := source.Has(each.Tenant, each.ID); err != nil {
			return summary, err
		} else if !has {
			contents.Deleted = append(contents.Deleted, each)
		}
	}
	summary.Sessions = len(sessions) - len(contents.Deleted)
	summary.Notes = portable.LeftOut(w.Unreadable)
	if err := w.Bytes(manifestFile, codec.MustMarshal(contents)); err != nil {
		return summary, err
	}
	return summary, w.Close()
}

// backedUp takes a path in the data directory, and the folders of the sessions on record.
func backedUp(name string, folders map[string]bool) bool {
	parts := strings.SplitN(name, "/", 5)
	switch {
	case parts[0] != "tenants" || len(parts) > 2 && parts[2] == "spares":
		return false
	case len(parts) < 4 || parts[2] != "sessions":
		return true
	}
	return folders[path.Join(parts[:4]...)] && (len(parts) == 4 || portable.Lasting(parts[4]))
}
