package server

import (
	"net/http"
	"slices"
	"time"
)

// chunkBytes is how much a client must take within its patience.
const chunkBytes = 256 << 10

// response bounds the time of each write, and not of the whole answer, so that
// a stream may last for ever but a client that reads nothing is dropped.
type response struct {
	http.ResponseWriter
	control  *http.ResponseController
	patience time.Duration
	status   int
	// tentative is set while the request could be tried again. A problem that may
	// pass is then withheld, and nothing is written.
	tentative bool
	withheld  *problem
}

func (r *response) withhold(p *problem) {
	if r.tentative && r.status == 0 && passing(p) {
		r.withheld = p
	}
}

func (r *response) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// A writer that middleware has wrapped may have no deadlines, and works without.
func (r *response) allowTime() { _ = r.control.SetWriteDeadline(time.Now().Add(r.patience)) }

// rest lifts the deadline, at which HTTP/2 would reset even an idle stream.
func (r *response) rest() { _ = r.control.SetWriteDeadline(time.Time{}) }

func (r *response) WriteHeader(status int) {
	if r.withheld == nil {
		r.status = status
		r.ResponseWriter.WriteHeader(status)
	}
}

func (r *response) Write(data []byte) (written int, err error) {
	if r.withheld != nil {
		return len(data), nil
	}
	if r.status == 0 {
		r.status = http.StatusOK
	}
	for chunk := range slices.Chunk(data, chunkBytes) {
		r.allowTime()
		n, err := r.ResponseWriter.Write(chunk)
		if written += n; err != nil {
			return written, err
		}
	}
	r.rest()
	return written, nil
}

func (r *response) FlushError() error {
	r.allowTime()
	defer r.rest()
	return r.control.Flush()
}
