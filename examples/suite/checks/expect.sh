# expect WANTED COMMAND... ends the check unless the command prints WANTED.
expect() {
	wanted=$1
	shift
	got=$("$@")
	if [ "$got" != "$wanted" ]; then
		echo "FAIL $*: got '$got', wanted '$wanted'"
		exit 1
	fi
	echo "ok   $*"
}
