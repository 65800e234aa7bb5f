package runtime_test

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover-runtime/drover/agent"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/runtime"
	"github.com/drover-runtime/drover/store"
)

func openStore(dir string) *store.Store { return Must(store.Open(dir, slog.New(slog.DiscardHandler))) }

func commit(tenant *store.Tenant, changes ...store.Change) {
	done := make(chan error, len(changes))
	for _, change := range changes {
		tenant.Submit(change, true, func(err error) { done <- err })
	}
	for range changes {
		Must(0, <-done)
	}
}

func tenEvents(session string, first int) store.Change {
	change := store.Change{Session: session}
	for i := range 10 {
		data := fmt.Appendf(nil, `{"delta":"%s%s"}`, rand.Text(), strings.Repeat(" and so on", 15))
		change.Events = append(change.Events, agent.Event{Seq: uint64(first + i), Time: time.Now(), Kind: "message.delta", Data: data})
	}
	return change
}

// filledDir gives each session 1,000 events of 188 bytes, and ten files of 10 kB.
func filledDir(b *testing.B, sessions int) string {
	var ids []string
	dir := Must(filepath.EvalSymlinks(b.TempDir()))
	rt := Must(runtime.Open(b.Context(), runtime.Config{Dir: dir}))
	for range sessions {
		info := Must(Must(rt.Create(b.Context(), agent.Spec{})).Info(b.Context()))
		for i := range 10 {
			Write(info.Workspace, fmt.Sprint(i), strings.Repeat(rand.Text()+rand.Text(), 192))
		}
		ids = append(ids, info.ID)
	}
	Must(0, rt.Close())
	db := openStore(dir)
	tenant := db.Tenant(runtime.DefaultTenant)
	for range 100 {
		var changes []store.Change
		for _, id := range ids {
			changes = append(changes, tenEvents(id, int(Must(tenant.Load(id)).Seq)+1))
		}
		commit(tenant, changes...)
	}
	Must(0, db.Close())
	return dir
}

// trimBesideCommits drops half of the events, and times another tenant's commits meanwhile.
func trimBesideCommits(b *testing.B, dir string, sessions int) {
	db, done := openStore(dir), make(chan error, 1)
	go func() {
		_, err := db.Trim(b.Context(), store.Retention{EventBytes: int64(sessions) * 100_000}, time.Now())
		done <- err
	}()
	var waits []time.Duration
	for len(waits) == 0 || len(done) == 0 {
		began := time.Now()
		commit(db.Tenant("other"), store.Change{Session: "s", Info: &agent.SessionInfo{ID: "s", State: agent.StateStopped}, Private: []byte("{}")})
		waits = append(waits, time.Since(began))
	}
	Must(0, <-done)
	Must(0, db.Close())
	slices.Sort(waits)
	b.ReportMetric(waits[len(waits)/2].Seconds()*1e3, "median-commit-ms")
	b.ReportMetric(waits[len(waits)-1].Seconds()*1e3, "worst-commit-ms")
}

func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		Must(0, syscall.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

func BenchmarkUpkeep(b *testing.B) {
	for _, sessions := range []int{100, 1000} {
		b.Run(fmt.Sprint(sessions, "-sessions"), func(b *testing.B) {
			timed := func(what string, work func()) {
				began, used := time.Now(), cpuTime()
				work()
				b.ReportMetric((cpuTime() - used).Seconds(), what+"-cpu-s")
				b.ReportMetric(time.Since(began).Seconds(), what+"-s")
			}
			for b.Loop() {
				dir, ctx, file := filledDir(b, sessions), b.Context(), Must(os.Create(filepath.Join(b.TempDir(), "backup")))
				timed("backup", func() { Must(runtime.Backup(ctx, dir, file)); Must(0, file.Sync()) })
				b.ReportMetric(float64(Must(file.Stat()).Size())/1e6, "archive-MB")
				Must(file.Seek(0, 0))
				timed("restore", func() { Must(runtime.Restore(ctx, file, b.TempDir(), anySize)) })
				Must(0, file.Close())
				timed("verify", func() { Must(runtime.Verify(ctx, dir)) })
				timed("trim", func() { trimBesideCommits(b, dir, sessions) })
				timed("compact", func() {
					before, after, err := runtime.Compact(ctx, dir)
					b.ReportMetric(float64(Must(before, err))/1e6, "store-MB")
					b.ReportMetric(float64(after)/1e6, "compacted-MB")
				})
			}
		})
	}
}
