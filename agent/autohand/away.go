package autohand

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// AcknowledgeAll reads a CLI's output to its end, and acknowledges each request
// for a decision, which the CLI would otherwise deny after 30 seconds. It never
// answers one.
func AcknowledgeAll(output io.Reader, write func(line []byte)) {
	acknowledgements := map[string]string{
		namespace + "permissionRequest":      namespace + "permissionAcknowledged",
		namespace + "directoryAccessRequest": namespace + "directoryAccessAcknowledged",
	}
	reader := lineReader{source: output, limit: MaxLine}
	for {
		lines, err := reader.next()
		for line := range bytes.Lines(lines) {
			var request struct {
				Method string
				Params struct{ RequestID string }
			}
			if bytes.Contains(line, []byte(`Request"`)) && json.Unmarshal(line, &request) == nil && acknowledgements[request.Method] != "" {
				text, _ := json.Marshal(params{
					"jsonrpc": "2.0", "id": "keeper", "method": acknowledgements[request.Method], "params": params{"requestId": request.Params.RequestID},
				})
				write(append(text, '\n'))
			}
		}
		if err != nil && !errors.Is(err, errLineTooLong) {
			return
		}
	}
}
