package yamlfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover-runtime/drover/agent"
)

// Folder is where a file's relative paths start.
type Folder string

// Path makes a path absolute, unless it is empty. It understands ~.
func (dir Folder) Path(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path+"/", "~/") {
		return filepath.Join(home, path[1:])
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(dir), path)
}

// Name is Path, except that it takes what has no slash for a name.
func (dir Folder) Name(name string) string {
	if strings.Contains(name, "/") {
		return dir.Path(name)
	}
	return name
}

// Paths is Path for each, in a new list.
func (dir Folder) Paths(paths []string) []string { return each(paths, dir.Path) }

// Names is Name for each, in a new list.
func (dir Folder) Names(names []string) []string { return each(names, dir.Name) }

func each(paths []string, resolve func(string) string) []string {
	paths = slices.Clone(paths)
	for i, path := range paths {
		paths[i] = resolve(path)
	}
	return paths
}

// CLI returns the CLI with its paths absolute.
func (dir Folder) CLI(cli agent.CLI) agent.CLI {
	cli.Path, cli.Config = dir.Name(cli.Path), dir.Path(cli.Config)
	if len(cli.Wrapper) > 0 {
		cli.Wrapper = append(dir.Names(cli.Wrapper[:1]), cli.Wrapper[1:]...)
	}
	return cli
}
