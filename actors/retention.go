package actors

import (
	"time"

	"github.com/drover-runtime/drover/store"
)

const trimInterval = time.Minute

// Retain trims the store now and at intervals, until the system closes.
func (s *System) Retain(keep store.Retention) {
	if keep == (store.Retention{}) {
		return
	}
	s.work.run(func() {
		for ticks := time.Tick(trimInterval); ; {
			dropped, err := s.store.Trim(s.ctx, keep, time.Now())
			if dropped != (store.Trimmed{}) {
				s.config.Log.Info("retention dropped old records", "events", dropped.Events, "audit", dropped.AuditRecords, "approvals", dropped.Approvals)
			}
			if err != nil && s.ctx.Err() == nil {
				s.config.Log.Error("retention is held up", "error", err)
			}
			select {
			case <-ticks:
			case <-s.ctx.Done():
				return
			}
		}
	})
}
