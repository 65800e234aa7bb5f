package store

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	bolt "go.etcd.io/bbolt"

	"github.com/drover-runtime/drover/agent"
)

var writeSample = flag.Bool("write-sample", false, "write the sample store of the present format; never replace a released one")

func sampleName(format int) string { return fmt.Sprintf("testdata/format%d.db.gz", format) }

func saveSample(t *testing.T) {
	f := newFixture(t)
	f.commit(f.acme(), filled("trimmed", 2)...)
	f.trimUntil(time.Now())
	f.commit(f.acme(), everything("s1", "indexed"), everything("s2", "deleted"))
	require.NoError(t, f.acme().DeleteSession("s2"))
	f.commit(f.acme(), everything("s3", "not indexed yet"))
	f.commit(f.Tenant("other"), everything("s4", "another tenant's"))
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	must(packer.Write(f.closedContents()))
	require.NoError(t, packer.Close())
	require.NoError(t, os.WriteFile(sampleName(Format), packed.Bytes(), 0o644))
}

func TestEveryReleasedFormatOpens(t *testing.T) {
	if *writeSample {
		saveSample(t)
	}
	for format := 1; format <= Format; format++ {
		content := must(io.ReadAll(must(gzip.NewReader(bytes.NewReader(must(os.ReadFile(sampleName(format))))))))
		f := openFixture(t, dirHolding(t, content))
		f.holds(f.acme(), everything("s1", "indexed"))
		f.lacks(f.acme(), everything("s2", "deleted"))
		f.holds(f.acme(), everything("s3", "not indexed yet"))
		f.holds(f.Tenant("other"), everything("s4", "another tenant's"))
		assert.Equal(t, 2, must(f.acme().Counts())[agent.StateWaiting])
		assert.Equal(t, []string{"trimmed2"}, names(f.read(f.acme(), "trimmed", agent.Cursor{})))
		assert.Empty(t, f.problems())
		require.NoError(t, f.acme().view(func(b *bolt.Bucket) error {
			for _, name := range tenantBuckets {
				assert.True(t, format < Format || b.Bucket(name).Stats().KeyN > 0, "the sample has nothing in %s", name)
			}
			return nil
		}))

		from := must(f.acme().Latest("s1"))
		f.commit(f.acme(), journal("s1", 6, 2))
		assert.Equal(t, journal("s1", 6, 2).Events, bare(f.read(f.acme(), "s1", from)))
		require.NoError(t, f.Close())
	}
}
