#!/bin/sh
# Prints its argument as the last part of a URL.
echo "$1" | tr ' ' '-'
