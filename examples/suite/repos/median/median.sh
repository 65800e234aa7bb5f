#!/bin/sh
# Prints the median of the numbers on its input, one a line.
sort | awk '{ v[NR] = $1 } END { print v[int((NR + 1) / 2)] }'
