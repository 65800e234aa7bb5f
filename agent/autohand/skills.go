package autohand

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/internal/lazy"

	"github.com/goccy/go-yaml"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/internal/textfile"
)

const (
	skillFile     = "SKILL.md"
	maxSkillBytes = 16 << 20
	maxSkillFiles = 1000
)

var skillName = lazy.Regexp(`^[a-z0-9-]{1,64}$`)

// Skills is a folder of skills.
type Skills struct {
	root Home
	dir  string
}

// Skills returns those of an Autohand home.
func (s Shelf) Skills() Skills { return Skills{s.root, path.Join(s.state, "skills")} }

// ProjectSkills returns those of a workspace.
func ProjectSkills(workspace string) Skills { return Skills{Home{workspace}, ".autohand/skills"} }

// Bundle is a skill with the files beside it.
type Bundle struct {
	agent.Skill
	files map[string]bundled
}

type bundled struct {
	content []byte
	mode    fs.FileMode
}

// NewBundle checks a SKILL.md as the CLI would, which skips a bad one in silence.
func NewBundle(text string) (Bundle, error) {
	text = strings.ReplaceAll(strings.TrimLeft(text, "\uFEFF\r\n"), "\r\n", "\n")
	rest, opened := strings.CutPrefix(text, "---\n")
	front, _, closed := strings.Cut(rest, "\n---")
	if !opened || !closed || len(front) > 16<<10 || len(text) > maxSkillBytes {
		return Bundle{}, agent.Errorf(agent.ErrInvalid, "a %s starts with up to 16 KiB of front matter between lines of ---, and is at most %d MiB", skillFile, maxSkillBytes>>20)
	}
	var head struct{ Name, Description string }
	if err := yaml.Unmarshal([]byte(front), &head); err != nil {
		return Bundle{}, agent.Errorf(agent.ErrInvalid, "the front matter of %s is not YAML: %s", skillFile, yaml.FormatError(err, false, false))
	}
	if !skillName().MatchString(head.Name) || head.Description == "" || len([]rune(head.Description)) > 1024 {
		return Bundle{}, agent.Errorf(agent.ErrInvalid, "a %s needs a name of lower-case letters, digits and hyphens, and a description of up to 1,024 characters", skillFile)
	}
	return Bundle{agent.Skill{Name: head.Name, Content: text}, map[string]bundled{skillFile: {[]byte(text), 0o600}}}, nil
}

// ReadBundle reads a skill's folder, or its file alone.
func ReadBundle(name string) (Bundle, error) {
	if info, err := os.Stat(name); err == nil && info.IsDir() {
		return Skills{Home{name}, "."}.read(".")
	}
	text, err := textfile.Read(filepath.Clean(name), maxSkillBytes)
	if err != nil {
		return Bundle{}, agent.Errorf(agent.ErrNotFound, "cannot read the skill: %v", err)
	}
	return NewBundle(string(text))
}

// Get returns a skill by its name.
func (s Skills) Get(name string) (Bundle, error) {
	if !skillName().MatchString(name) {
		return Bundle{}, agent.Errorf(agent.ErrInvalid, "%.80q is not a skill's name", name)
	}
	return s.read(name)
}

func (s Skills) read(name string) (Bundle, error) {
	dir, files, room := path.Join(s.dir, name), map[string]bundled{}, int64(maxSkillBytes)
	err := s.root.with(func(root *os.Root) error {
		return fs.WalkDir(root.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			file, err := openFile(root, name, os.O_RDONLY)
			if err != nil {
				return err
			}
			defer file.Close()
			data, err := io.ReadAll(io.LimitReader(file, room+1))
			if room -= int64(len(data)); room < 0 || len(files) == maxSkillFiles {
				return agent.Errorf(agent.ErrInvalid, "a skill has at most %d files and %d MiB", maxSkillFiles, maxSkillBytes>>20)
			}
			info, statErr := file.Stat()
			if err := errors.Join(err, statErr); err != nil {
				return err
			}
			files[strings.TrimPrefix(name, dir+"/")] = bundled{data, info.Mode().Perm() & 0o700}
			return nil
		})
	})
	if errors.Is(err, fs.ErrNotExist) || err == nil && files[skillFile].content == nil {
		return Bundle{}, agent.Errorf(agent.ErrNotFound, "there is no skill %q with a %s", path.Base(s.root.path(dir)), skillFile)
	} else if err != nil {
		return Bundle{}, err
	}
	bundle, err := NewBundle(string(bytes.ToValidUTF8(files[skillFile].content, nil)))
	files[skillFile], bundle.files = bundle.files[skillFile], files
	return bundle, err
}

// List returns the skills that the CLI would load, by name.
func (s Skills) List() []agent.Skill {
	var names []string
	_ = s.root.with(func(root *os.Root) error { names = entries(root.OpenFile, s.dir); return nil })
	slices.Sort(names)
	skills := []agent.Skill{}
	for _, name := range names {
		if bundle, err := s.Get(name); err == nil {
			skills = append(skills, bundle.Skill)
		}
	}
	return skills
}

// Put installs a skill in place of any with its name.
func (s Skills) Put(bundle Bundle) error {
	if err := os.MkdirAll(s.root.Dir, 0o700); err != nil {
		return err
	}
	return s.root.with(func(root *os.Root) error {
		errs := []error{root.RemoveAll(path.Join(s.dir, bundle.Name))}
		for name, file := range bundle.files {
			name = path.Join(s.dir, bundle.Name, name)
			errs = append(errs, writeWhole(root, name, content(file.content)), root.Chmod(name, file.mode|0o600))
		}
		return errors.Join(errs...)
	})
}

// Remove uninstalls a skill.
func (s Skills) Remove(name string) error {
	if _, err := s.Get(name); err != nil {
		return err
	}
	return s.root.with(func(root *os.Root) error { return root.RemoveAll(path.Join(s.dir, name)) })
}
