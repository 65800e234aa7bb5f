package server

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
)

// auditKey orders the audit records of all nodes. They have no IDs, and the store's
// keys hold a node's own counter. So the key is a record's time, its session, and
// its rank among that session's records of that time.
type auditKey struct {
	time    int64
	session string
	rank    uint32
}

func (k auditKey) String() string {
	return string(binary.BigEndian.AppendUint32(append(binary.BigEndian.AppendUint64(nil, uint64(k.time)), k.session+"\x00"...), k.rank))
}

func auditOrder(a, b agent.AuditRecord) int {
	return cmp.Or(a.Time.Compare(b.Time), strings.Compare(a.Session, b.Session))
}

func parseAuditKey(token string) (auditKey, error) {
	raw, err := pageToken.DecodeString(token)
	switch n := len(raw); {
	case token == "":
		return auditKey{}, nil
	case err == nil && n >= 13 && raw[n-5] == 0:
		return auditKey{int64(binary.BigEndian.Uint64(raw)), string(raw[8 : n-5]), binary.BigEndian.Uint32(raw[n-4:])}, nil
	}
	return auditKey{}, agent.Errorf(agent.ErrInvalid, "%.40q is not a page token", token)
}

// next gives the keys of the records that follow this one.
func (k auditKey) next(records []agent.AuditRecord) (keys []string) {
	for _, record := range records {
		if at := record.Time.UnixNano(); at != k.time || record.Session != k.session {
			k = auditKey{time: at, session: record.Session}
		}
		k.rank++
		keys = append(keys, k.String())
	}
	return keys
}

func (s *Server) auditOfNodes(c call, filter agent.AuditFilter) (agent.Page[agent.AuditRecord], error) {
	last, err := parseAuditKey(filter.After)
	if err != nil {
		return agent.Page[agent.AuditRecord]{}, err
	}
	query := url.Values{"session": {filter.Session}, "tool": {filter.Tool}, "after": {filter.After}, "limit": {strconv.Itoa(filter.Size())}}
	for name, bound := range map[string]time.Time{"since": filter.Since, "until": filter.Until} {
		if !bound.IsZero() {
			query.Set(name, bound.Format(time.RFC3339Nano))
		}
	}
	all := listing[agent.AuditRecord]{keys: last.next, path: "/v1/audit?" + query.Encode()}
	return all.read(s, c, filter.Paging, func() (agent.Page[agent.AuditRecord], error) {
		return auditAfter(c, c.tenant.Audit().List, filter, last)
	})
}

// auditAfter is this node's page, in the order of auditKey.
func auditAfter(ctx context.Context, list func(context.Context, agent.AuditFilter) (agent.Page[agent.AuditRecord], error),
	filter agent.AuditFilter, last auditKey,
) (page agent.Page[agent.AuditRecord], err error) {
	if at := time.Unix(0, last.time); at.After(filter.Since) {
		filter.Since = at
	}
	size := filter.Size()
	var read []agent.AuditRecord
	for filter.Paging = (agent.Paging{Limit: size + 16}); ; filter.After = page.Next {
		if page, err = list(ctx, filter); err != nil {
			return page, err
		}
		read = append(read, page.Items...)
		slices.SortStableFunc(read, auditOrder)
		// Ranks are known only for an instant that has been read to its end.
		end := len(read)
		for page.Next != "" && end > 0 && read[end-1].Time.Equal(read[len(read)-1].Time) {
			end--
		}
		keys := auditKey{}.next(read[:end])
		start, seen := slices.BinarySearch(keys, last.String())
		if seen {
			start++
		}
		if start == end && page.Next != "" {
			continue
		}
		if page.Next != "" || end > start+size {
			end = min(end, start+size)
			page.Next = pageToken.EncodeToString([]byte(keys[end-1]))
		}
		page.Items = append([]agent.AuditRecord{}, read[start:end]...)
		return page, nil
	}
}

func (s *Server) exportOfNodes(c call, w io.Writer, filter agent.AuditFilter) error {
	out := bufio.NewWriter(w)
	for filter.Limit = 1000; ; {
		page, err := s.auditOfNodes(c, filter)
		if err != nil {
			return err
		}
		if page.Missing != nil {
			return errMissing(page.Missing)
		}
		for _, record := range page.Items {
			if _, err := out.Write(append(codec.MustMarshal(record), '\n')); err != nil {
				return err
			}
		}
		if filter.After = page.Next; page.Next == "" {
			return out.Flush()
		}
	}
}
