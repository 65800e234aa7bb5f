package supervisor

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Confinement is all that a process tree may reach on disk. Paths that do not
// exist are passed over.
type Confinement struct {
	// Read may be read and run.
	Read []string
	// Write may be changed too. They are real paths: one that has become a link
	// is an error, since whoever made the link would choose what is granted.
	Write []string
	// Hide is taken out of Read.
	Hide []string
}

// SystemPaths are what any program needs to read.
var SystemPaths = strings.Fields(`/usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /proc /sys /nix/store /snap
	/run/systemd/resolve /run/current-system /var/lib/ca-certificates /dev/random /dev/urandom`)

// systemSecrets are hidden if the host's user could read them.
var systemSecrets = strings.Fields(`/etc/drover /etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow-
	/etc/ssl/private /etc/credstore /etc/letsencrypt /etc/sudoers`)

// toolchainParts lie beside a folder of programs, which need them.
var toolchainParts = strings.Fields(`lib lib64 libexec include conf versions version pyenv.d pyvenv.cfg`)

// Toolchains returns the folders on a PATH, and what their programs are likely
// to need. The folder above is not among them: it often holds credentials.
func Toolchains(path string) (paths []string) {
	home, _ := os.UserHomeDir()
	for _, dir := range filepath.SplitList(path) {
		if slices.ContainsFunc(SystemPaths, func(system string) bool { return Within(dir, system) }) {
			continue
		}
		paths = append(paths, dir)
		parent := filepath.Dir(dir)
		if _, err := os.Stat(parent + "/go.env"); err == nil {
			paths = append(paths, parent)
		} else if parent != home {
			for _, part := range toolchainParts {
				paths = append(paths, filepath.Join(parent, part))
			}
		}
	}
	return paths
}

// Within reports whether a clean, absolute path is dir or lies under it.
func Within(path, dir string) bool { return dir == "/" || strings.HasPrefix(path+"/", dir+"/") }

// Overlap reports whether one of two folders is within the other.
func Overlap(a, b string) bool { return Within(a, b) || Within(b, a) }

// readable returns the real paths of Read, less what is hidden. Rules can only
// grant, so a folder that holds something hidden gives way to its other entries.
func (c Confinement) readable() (paths []string) {
	var hidden []string
	hostKeys, _ := filepath.Glob("/etc/ssh/*_key")
	for _, path := range slices.Concat(c.Hide, systemSecrets, hostKeys) {
		if file, err := os.Open(path); err == nil {
			file.Close()
			path, _ = filepath.EvalSymlinks(path)
			hidden = append(hidden, path)
		}
	}
	var add func(path string)
	add = func(path string) {
		switch {
		case slices.Contains(hidden, path):
		case !slices.ContainsFunc(hidden, func(secret string) bool { return Within(secret, path) }):
			paths = append(paths, path)
		default:
			entries, _ := os.ReadDir(path)
			for _, entry := range entries {
				if entry.Type()&os.ModeSymlink == 0 {
					add(filepath.Join(path, entry.Name()))
				}
			}
		}
	}
	for _, path := range c.Read {
		if path, err := filepath.EvalSymlinks(path); err == nil && filepath.IsAbs(path) {
			add(path)
		}
	}
	return paths
}
