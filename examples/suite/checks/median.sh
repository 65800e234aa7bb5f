median() { printf '%s\n' "$@" | sh median.sh; }
expect 9 median 10 9 2
expect 2.5 median 4 1 3 2
expect -1 median -1 -20 3
