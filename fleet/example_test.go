package fleet_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/runtime"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "fleet")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	f := &fleet.Fleet{Tasks: []fleet.Task{{ID: "greet", Prompt: "Say hello", Simulate: []string{"crash", "say Hello."}}}}
	results, err := f.Simulated().Run(ctx, fleet.Options{Runtime: runtime.Config{Dir: dir}})
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(results[0].Outcome, results[0].Restarts, results[0].Output)
	// Output: completed 1 Hello.
}
