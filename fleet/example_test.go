package fleet_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/drover-runtime/drover/fleet"
	"github.com/drover-runtime/drover/fleet/report"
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

func ExampleFleet_Stream() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "fleet")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)

	f, err := fleet.Load("../examples/suite/fleet.yaml")
	if err != nil {
		log.Panic(err)
	}
	f.Repeats = 1
	if _, err := f.Simulated().Stream(ctx, fleet.Options{Runtime: runtime.Config{Dir: dir}}); err != nil {
		log.Panic(err)
	}
	r, err := report.Open(dir, report.Options{})
	if err != nil {
		log.Panic(err)
	}
	for _, variant := range r.Variants {
		fmt.Println(variant.Info.Name, variant.PassRate.Value)
	}
	// Output:
	// small 0.5
	// large 1
}
