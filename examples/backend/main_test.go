package main

func Example() {
	main()
	// Output:
	// write_file was allowed by ada@acme.example
	// completed: I wrote hello.txt.
	// hidden from another customer: true
	// a second session is over the quota: true
}
