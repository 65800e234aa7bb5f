package actors

import (
	"fmt"
	"io"
	"os"

	"github.com/drover-runtime/drover/internal/archive"
	"github.com/drover-runtime/drover/internal/portable"
	"github.com/drover-runtime/drover/store"
)

// recordsChunk is about the size of an archive's entries of records.
const recordsChunk = 1 << 20

// recordSpool holds exported records, so that no transaction waits for a slow
// reader. All but the last chunk are in a file.
type recordSpool struct {
	dir   string
	file  *os.File
	sizes []int
	last  []byte
}

func (s *recordSpool) add(lines []byte) (err error) {
	if len(s.last) >= recordsChunk {
		if s.file == nil {
			s.file, err = store.ScratchFile(s.dir)
		}
		if err == nil {
			_, err = s.file.Write(s.last)
		}
		s.sizes, s.last = append(s.sizes, len(s.last)), s.last[:0]
	}
	s.last = append(s.last, lines...)
	return err
}

func (s *recordSpool) writeTo(w *archive.Writer) error {
	name := func(i int) string { return fmt.Sprintf("%s%06d.jsonl", portable.RecordsDir, i+1) }
	spooled := io.NewSectionReader(s.file, 0, 1<<62)
	for i, size := range s.sizes {
		chunk := make([]byte, size)
		if _, err := io.ReadFull(spooled, chunk); err != nil {
			return err
		}
		if err := w.Bytes(name(i), chunk); err != nil {
			return err
		}
	}
	return w.Bytes(name(len(s.sizes)), s.last)
}

func (s *recordSpool) close() {
	if s.file != nil {
		s.file.Close()
	}
}
