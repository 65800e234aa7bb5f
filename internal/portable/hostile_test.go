package portable_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/codec"
	"github.com/drover-runtime/drover/internal/portable"
	. "github.com/drover-runtime/drover/internal/testkit"
	"github.com/drover-runtime/drover/internal/workspace"
)

// item is an entry of a hand-made layer.
type item struct {
	tar.Header
	content string
}

func file(name, content string) item {
	return item{tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))}, content}
}

func link(name, target string) item {
	return item{Header: tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}}
}

func (i item) with(record, value string) item {
	i.PAXRecords = map[string]string{"DROVER." + record: value}
	return i
}

func plainTar(items ...item) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, item := range items {
		Must(0, w.WriteHeader(&item.Header))
		Must(io.WriteString(w, item.content))
	}
	return Must(&out, w.Close()).Bytes()
}

func zipped(data []byte) []byte {
	var out bytes.Buffer
	w := Must(gzip.NewWriterLevel(&out, gzip.HuffmanOnly))
	Must(w.Write(data))
	return Must(&out, w.Close()).Bytes()
}

func layer(items ...item) []byte { return zipped(plainTar(items...)) }

func TestUnpackRefuses(t *testing.T) {
	t.Parallel()
	const limit = 100_000
	outside := folder(t, "mine", "mine")
	before, sound, out := describe(outside), layer(file("work/a", "text")), layer(link("work/l", outside))
	altered := bytes.Clone(sound)
	altered[len(altered)-5] ^= 1
	for name, test := range map[string]struct {
		layers [][]byte
		want   string
	}{
		"a way up":                    {[][]byte{layer(file("work/../../x", ""))}, "leaves the folder"},
		"a way up from the records":   {[][]byte{layer(file("records/../layers.index", ""))}, "does not belong"},
		"an absolute path":            {[][]byte{layer(file(outside+"/x", ""))}, "leaves the folder"},
		"a file under an older link":  {[][]byte{out, layer(file("work/l/x", ""))}, "twice"},
		"a removal under a link":      {[][]byte{out, layer(file("work/l/mine", "").with("remove", "1"))}, "twice"},
		"a removal of everything":     {[][]byte{sound, layer(file(".", "").with("remove", "1"))}, "does not belong"},
		"a file over a link":          {[][]byte{out, layer(file("work/l", ""))}, "twice"},
		"a patch of a link":           {[][]byte{layer(link("work/l", outside+"/mine"), file("work/l", "x").with("patch", "0 4 4"))}, "does not fit"},
		"a patch of another size":     {[][]byte{sound, layer(file("work/a", "x").with("patch", "5 5 6"))}, "a layer is missing"},
		"a patch past its end":        {[][]byte{sound, layer(file("work/a", "xx").with("patch", "3 4 4"))}, "no sense"},
		"a huge hole":                 {[][]byte{sound, layer(file("work/a", "").with("patch", "0 4 9999999"))}, "limit"},
		"a move from outside":         {[][]byte{layer(file("work/a", "").with("move", "../x"))}, "cannot be moved"},
		"a move through a link":       {[][]byte{out, layer(file("work/a", "").with("move", "work/l/mine"))}, "twice"},
		"a move into itself":          {[][]byte{sound, layer(file("work/b", "").with("move", "work"))}, "cannot be moved"},
		"a move that brings a config": {[][]byte{layer(file("work/config.json", ""), file("cli/home/.autohand", "").with("move", "work"))}, "does not belong"},
		"a hard link":                 {[][]byte{layer(item{Header: tar.Header{Name: "work/a", Linkname: outside + "/mine", Typeflag: tar.TypeLink}})}, "not a file"},
		"the config":                  {[][]byte{layer(file("cli/home/.autohand/config.json", ""))}, "does not belong"},
		"a folder named as config":    {[][]byte{layer(file("cli/home/.autohand/config.toml/x", ""))}, "does not belong"},
		"a process's files":           {[][]byte{layer(file("cli/run/x", ""))}, "does not belong"},
		"a file of the host's":        {[][]byte{layer(link("origin.json.new", outside+"/mine"))}, "does not belong"},
		"a deep path":                 {[][]byte{layer(file("work/"+strings.Repeat("d/", 300)+"x", ""))}, "too deeply"},
		"a long name":                 {[][]byte{layer(file("work/"+strings.Repeat("n", 300), ""))}, "cannot hold"},
		"large records":               {[][]byte{layer(file("records/1", strings.Repeat("x", limit)))}, "limit of 100000 bytes"},
		"many layers":                 {slices.Repeat([][]byte{layer()}, 50), "limit"},
		"large headers":               {[][]byte{layer(slices.Repeat([]item{file("work/a", "").with("other", strings.Repeat("x", 500_000))}, 3)...)}, "limit"},
		"a layer cut short":           {[][]byte{sound, sound[:len(sound)-1]}, "cut short"},
		"a layer hardly begun":        {[][]byte{sound, sound[:1]}, "cut short"},
		"a wrong checksum":            {[][]byte{altered, sound}, "checksum"},
		"text after a layer":          {[][]byte{sound, []byte("this is not a layer")}, "damaged"},
		"nothing":                     {nil, "cut short"},
	} {
		_, err := portable.Unpack(t.Context(), bytes.NewReader(slices.Concat(test.layers...)), folder(t), limit, noRecords)
		assert.ErrorIs(t, err, agent.ErrInvalid, name)
		assert.ErrorContains(t, err, test.want, name)
	}
	assert.Equal(t, before, describe(outside))
}

func TestUnpackHandsOnRecordsInOrder(t *testing.T) {
	var records bytes.Buffer
	dir, layers := folder(t), slices.Concat(layer(file("records/1", "a"), file("records/2", "b")), layer(file("records/1", "c")))
	Must(portable.Unpack(t.Context(), bytes.NewReader(layers), dir, plenty, func(r io.Reader) error { _, err := records.ReadFrom(r); return err }))
	assert.Equal(t, "abc", records.String())
	assert.Empty(t, describe(dir))
}

func arrive(t *testing.T, layers []byte) (dir, work string, err error) {
	dir = folder(t) + "/session"
	if _, err = portable.Unpack(t.Context(), bytes.NewReader(layers), dir, 1<<20, noRecords); err == nil {
		work, err = portable.Settle(t.Context(), dir)
	}
	return dir, work, err
}

func TestSettleLeavesNoReach(t *testing.T) {
	t.Parallel()
	outside := repository(t)
	before, head := describe(outside), Git(outside, "rev-parse", "HEAD")
	origin := func(subdir string) item {
		git := outside + "/.git"
		return file("origin.json", string(codec.MustMarshal(workspace.Origin{Base: head, Repository: git, Admin: outside, Branch: "main", Start: head, Subdir: subdir})))
	}
	touch := "touch " + outside + "/ran"
	for name, items := range map[string][]item{
		"a subdir that leaves":  {origin("../../..")},
		"an absolute subdir":    {origin(outside)},
		"a subdir over a link":  {origin("l/sub"), link("work/l", outside)},
		"links for folders":     {link("work", outside), link("cli", outside), link("exec", outside), link("snapshots.git", outside+"/.git"), origin("")},
		"a link for the home":   {link("cli/home", outside)},
		"a link in the home":    {link("cli/home/.autohand/sessions", outside)},
		"files for folders":     {file("work", ""), file("cli", ""), file("snapshots.git", "")},
		"another's git":         {file("work/.git", "gitdir: "+outside+"/.git")},
		"another's objects":     {origin(""), link("snapshots.git/objects", outside+"/.git/objects")},
		"some of them":          {origin(""), link("snapshots.git/objects/"+head[:2], outside+"/.git/objects/"+head[:2])},
		"alternates":            {origin(""), file("snapshots.git/objects/info/alternates", outside+"/.git/objects")},
		"another common folder": {origin(""), file("snapshots.git/commondir", outside+"/.git")},
		"programs": {
			file("snapshots.git/HEAD", "ref: refs/heads/x\n"), file("snapshots.git/refs/x", ""), file("work/.gitattributes", "* filter=x"),
			file("snapshots.git/config", "[core]\nfsmonitor = "+touch+"\n[filter \"x\"]\nclean = "+touch), file("snapshots.git/hooks/post-index-change", "#!/bin/sh\n"+touch),
		},
	} {
		dir, work, err := arrive(t, layer(items...))
		require.NoError(t, err, name)
		made := workspace.Made{Folder: dir}
		assert.Equal(t, made.Root(), work, name)
		assert.Zero(t, Must(made.Origin()), name)
		assert.NoFileExists(t, work+"/.git", name)
		for _, real := range []string{"work", "exec", "snapshots.git", "cli", "cli/home", "cli/home/.autohand/sessions"} {
			assert.True(t, Must(os.Lstat(dir+"/"+real)).IsDir(), name)
		}
		Write(work, "new", "new\n")
		assert.NotContains(t, Must(made.Diff(t.Context(), "")).Patch, "kept", name)
		require.NoError(t, made.Remove(t.Context()))
	}
	for name, doctored := range map[string]item{
		"a link to write through": link("collected", outside+"/large"),
		"a link to read":          link("origin.json", outside+"/large"),
		"no JSON":                 file("origin.json", "{"),
		"a flag for a base":       file("origin.json", `{"base": "--output=`+outside+`/x"}`),
		"a flag for a commit":     file("branch.json", `{"head": "--index-output=`+outside+`/x"}`),
		"commits that it lacks":   file("branch.json", `{"head": "`+head+`"}`),
	} {
		_, _, err := arrive(t, layer(doctored))
		assert.ErrorIs(t, err, agent.ErrInvalid, name)
	}
	assert.Equal(t, before, describe(outside))
}

func FuzzUnpack(f *testing.F) {
	f.Add(plainTar(file("work/a/b", "text"), link("work/l", "../../outside"), file("records/1", "{}")),
		plainTar(file("work/a/b", "more").with("patch", "4 4 8"), file("work/l", "").with("remove", "1"), file("work/l/x", ""), file("work/c", "").with("move", "work/a")))
	f.Add(plainTar(link("cli", "../outside"), file("origin.json", `{"subdir": "a/b"}`)), plainTar(file("branch.json", "{}"), file("work/.git", "")))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		dir, _, err := arrive(t, slices.Concat(zipped(first), zipped(second)))
		if err != nil && !errors.Is(err, agent.ErrInvalid) {
			t.Fatal(err)
		}
		require.Len(t, Must(os.ReadDir(dir+"/..")), 1)
	})
}
