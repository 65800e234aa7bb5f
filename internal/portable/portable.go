// Package portable packs a session's files into layers of an archive, and unpacks
// them in another session folder.
package portable

import (
	"context"
	"io"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/redact"
)

// Source is where a session's files are.
type Source struct {
	// Folder is the session's.
	Folder string
	// InPlace is the user's own folder that it works in, if that is to be packed
	// too. It is unpacked as a workspace that Drover made.
	InPlace string
}

// Options say what goes into one layer.
type Options struct {
	// Whole makes a layer that needs none before it.
	Whole bool
	// Thorough looks at every file, not only where the kernel has reported changes.
	Thorough bool
	// Export is for a layer that leaves Drover's keeping: it has Secrets masked.
	Export  bool
	Secrets *redact.Redactor
}

// Tracker knows what the layers so far hold. It is not safe for concurrent use.
type Tracker struct{}

// NewTracker returns one that knows of no layer. Close it.
func NewTracker(Source) *Tracker { return &Tracker{} }

// LoadTracker returns the one that was saved with this tag, or else nil.
func LoadTracker(source Source, tag string) *Tracker { return nil }

// Pack adds what has changed since the last layer that was committed. It returns
// notes on what it had to leave out.
func (t *Tracker) Pack(ctx context.Context, w *archive.Writer, options Options) (notes []string, err error) {
	return nil, nil
}

// Commit says that the layer of the last Pack has been stored.
func (t *Tracker) Commit() {}

// Save writes what is committed into the session's folder.
func (t *Tracker) Save(tag string) error { return nil }

// Close stops watching the files.
func (t *Tracker) Close() {}

// RecordsDir starts the names of the entries in a layer that are not files.
const RecordsDir = "records/"

// Unpack applies layers, which follow one another in one stream, to an empty
// session folder. It gives the entries under RecordsDir to records, in order. The
// Tracker that it returns has these layers committed.
func Unpack(ctx context.Context, layers io.Reader, folder string, maxBytes int64, records func(io.Reader) error) (*Tracker, error) {
	return nil, nil
}

// Settle makes an unpacked folder safe and fit to work in, wherever it came from.
// It returns the path of its workspace.
func Settle(ctx context.Context, folder string) (workspace string, err error) { return "", nil }
