// Package example keeps error handling out of the examples' way.
package example

// Check stops the program on an error.
func Check(err error) {
	if err != nil {
		panic(err)
	}
}

// Must returns the value, or stops the program.
func Must[T any](value T, err error) T {
	Check(err)
	return value
}
