package testkit

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Write makes files in dir from pairs of a name and its content.
func Write(dir string, files ...string) {
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, pair[0])
		Must(0, os.MkdirAll(filepath.Dir(path), 0o755))
		Must(0, os.WriteFile(path, []byte(pair[1]), 0o755))
	}
}

// Read returns a file's content, or "" if there is none.
func Read(path ...string) string {
	content, _ := os.ReadFile(filepath.Join(path...))
	return string(content)
}

// Git runs git in dir, and returns its output.
func Git(dir string, args ...string) string {
	command := exec.Command("git", append([]string{"-c", "user.name=Test", "-c", "user.email=test@example.com"}, args...)...)
	command.Dir, command.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null")
	output, err := command.CombinedOutput()
	if err != nil {
		panic(fmt.Sprintf("git %v: %v: %s", args, err, output))
	}
	return strings.TrimSpace(string(output))
}

// Repository is Folder with the files committed to git.
func (r *Rig) Repository(files ...string) string {
	dir := r.Folder(files...)
	Git(dir, "init", "--initial-branch=main")
	Git(dir, "add", ".")
	Git(dir, "commit", "--allow-empty", "--message=Start")
	return dir
}

// FilesHolding returns the files under dir that hold the text.
func FilesHolding(dir, text string) (paths []string) {
	Must(0, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(path); bytes.Contains(content, []byte(text)) {
				paths = append(paths, path)
			}
		}
		return nil
	}))
	return paths
}
