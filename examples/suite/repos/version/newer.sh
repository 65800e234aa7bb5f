#!/bin/sh
# Prints the newer of two MAJOR.MINOR.PATCH versions.
printf '%s\n' "$1" "$2" | sort | tail -n 1
