package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/server/api"
)

// Export writes the session as a gzipped tar file, and returns notes on what that
// lacks or may reveal. After an error, what was written cannot be imported.
func (s Session) Export(ctx context.Context, to io.Writer) (notes []string, err error) {
	response, err := s.client.send(ctx, http.MethodGet, s.path+"/export", nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if _, err := io.Copy(to, download{ctx, response.Body}); err != nil {
		return nil, err
	}
	for _, encoded := range response.Trailer.Values(api.NoteTrailer) {
		if note, err := url.PathUnescape(encoded); err == nil {
			notes = append(notes, note)
		}
	}
	return notes, nil
}

// download tells the connection's failures from those of what it is copied to.
type download struct {
	ctx  context.Context
	body io.Reader
}

func (d download) Read(buffer []byte) (int, error) {
	n, err := d.body.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unreachable(d.ctx, err)
	}
	return n, err
}

// Import makes an exported session the tenant's, with the same ID. If the tenant
// has it already, the error is ErrConflict, so an import is safe to repeat.
func (c *Client) Import(ctx context.Context, archive io.Reader) (info agent.SessionInfo, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.config.URL+"/v1/sessions/import", io.NopCloser(archive))
	if err != nil {
		return info, fmt.Errorf("%w: %w", agent.ErrInvalid, err)
	}
	request.Header.Set("Content-Type", "application/gzip")
	request.Header.Set("Expect", "100-continue") // a refusal then costs no upload
	response, err := c.do(request)
	if err != nil {
		return info, err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(download{ctx, response.Body})
	if err == nil {
		err = codec.Unmarshal(data, &info)
	}
	return info, err
}
