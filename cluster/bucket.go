package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/durable"
)

// stallTimeout bounds a wait for the bucket, not a whole transfer, which may be long.
const stallTimeout = time.Minute

// bucket holds objects that are written once, under names that are never used
// again. Only etcd says which of them count, so a stale node's do no harm.
type bucket struct{ *blob.Bucket }

func bucketFailure(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(context.Cause(ctx), fmt.Errorf("the bucket is %w: %w", agent.ErrUnavailable, err))
}

// watchdog ends a context if one call that it watches takes too long.
type watchdog struct {
	ctx   context.Context
	stop  func()
	timer *time.Timer
}

func newWatchdog(ctx context.Context) watchdog {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(stallTimeout, func() { cancel(unavailable("the bucket has stopped answering")) })
	return watchdog{ctx, func() { timer.Stop(); cancel(nil) }, timer}
}

func (w watchdog) watch(call func([]byte) (int, error), data []byte) (int, error) {
	w.timer.Reset(stallTimeout)
	defer w.timer.Stop()
	n, err := call(data)
	if !errors.Is(err, io.EOF) {
		err = bucketFailure(w.ctx, err)
	}
	return n, err
}

type upload struct {
	watchdog
	writer *blob.Writer
	size   int64
}

func (u *upload) Write(data []byte) (int, error) {
	u.size += int64(len(data))
	return u.watch(u.writer.Write, data)
}

// put stores an object for good, or not at all.
func (b bucket) put(ctx context.Context, name string, fill func(io.Writer) error) (size int64, err error) {
	u := upload{watchdog: newWatchdog(ctx)}
	defer u.stop()
	var file *os.File // a folder's driver syncs nothing by itself
	u.writer, err = b.NewWriter(u.ctx, name, &blob.WriterOptions{
		ContentType: "application/octet-stream", MaxConcurrency: 2,
		BeforeWrite: func(as func(any) bool) error { as(&file); return nil },
	})
	if u.timer.Stop(); err != nil {
		return 0, bucketFailure(u.ctx, err)
	}
	if err = fill(&u); err == nil && file != nil {
		err = bucketFailure(ctx, file.Sync())
	}
	if err != nil {
		u.stop() // which has Close drop it
		u.writer.Close()
		return 0, err
	}
	_, err = u.watch(func([]byte) (int, error) { return 0, u.writer.Close() }, nil)
	if err == nil && file != nil {
		err = bucketFailure(ctx, durable.SyncFolder(filepath.Dir(file.Name())))
	}
	return u.size, err
}

// download reads objects one after another.
type download struct {
	watchdog
	bucket bucket
	names  []string
	open   *blob.Reader
}

func (b bucket) read(ctx context.Context, names []string) *download {
	return &download{watchdog: newWatchdog(ctx), bucket: b, names: names}
}

func (d *download) Read(data []byte) (int, error) { return d.watch(d.next, data) }

func (d *download) next(data []byte) (n int, err error) {
	for n == 0 && err == nil && len(data) > 0 {
		if d.open == nil {
			if len(d.names) == 0 {
				return 0, io.EOF
			}
			if d.open, err = d.bucket.NewReader(d.ctx, d.names[0], nil); err != nil {
				return 0, err
			}
		}
		if n, err = d.open.Read(data); errors.Is(err, io.EOF) {
			d.open.Close()
			d.open, d.names, err = nil, d.names[1:], nil
		}
	}
	return n, err
}

func (d *download) close() {
	if d.stop(); d.open != nil {
		d.open.Close()
	}
}

// remove is for objects that no longer count. What it fails on goes with its session.
func (b bucket) remove(ctx context.Context, names ...string) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	for _, name := range names {
		_ = b.Delete(ctx, name)
	}
}

// empty deletes the objects with a prefix, or as many as it has time for.
func (b bucket) empty(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(ctx, 10*stallTimeout)
	defer cancel()
	for objects := b.List(&blob.ListOptions{Prefix: prefix}); ; {
		object, err := objects.Next(ctx)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = b.Delete(ctx, object.Key)
		}
		if err != nil && (object == nil || gcerrors.Code(err) != gcerrors.NotFound) {
			return bucketFailure(ctx, err)
		}
	}
}
