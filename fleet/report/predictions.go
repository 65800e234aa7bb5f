package report

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/drover-runtime/drover/agent"
	"github.com/drover-runtime/drover/fleet"
)

type prediction struct {
	InstanceID string `json:"instance_id"`
	Model      string `json:"model_name_or_path"`
	Patch      string `json:"model_patch"`
}

// WritePredictions writes the scored trials of one variant and repeat as SWE-bench
// predictions. The variant may be empty if there is only one.
func (r *Report) WritePredictions(w io.Writer, variant string, repeat int) error {
	if variant == "" && len(r.Variants) > 1 {
		return agent.Errorf(agent.ErrInvalid, "predictions are of one variant; pick one, such as %s", r.Variants[0].Info.Name)
	} else if variant == "" {
		variant = r.Variants[0].Info.Name
	}
	if _, err := r.find(variant); err != nil {
		return err
	}
	if repeat < 1 || repeat > r.Repeats {
		return agent.Errorf(agent.ErrInvalid, "the repeat must be between 1 and %d", r.Repeats)
	}
	var garbled []string
	err := r.each(func(result fleet.Result) error {
		if result.Variant != variant || result.Repeat != repeat || !result.Outcome.Scored() {
			return nil
		}
		patch, err := os.ReadFile(filepath.Join(result.Artifacts, fleet.PatchFile))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !utf8.Valid(patch) {
			garbled = append(garbled, result.ID)
		}
		name := variant
		if name == fleet.DefaultVariant && result.Model != "" {
			name = result.Model
		}
		return writeLine(w, prediction{result.ID, name, string(patch)})
	})
	if err == nil && garbled != nil {
		return &GarbledError{garbled}
	}
	return err
}

// GarbledError says that all predictions were written, but that some patches
// are not UTF-8, which JSON cannot hold.
type GarbledError struct{ IDs []string }

func (e *GarbledError) Error() string {
	return fmt.Sprintf("the patches of %q are not UTF-8, so their predictions may not apply", e.IDs)
}
