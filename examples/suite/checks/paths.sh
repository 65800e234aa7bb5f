mkdir "$TMPDIR/empty"
sh backup.sh 'my notes'
expect plans cat 'my notes/next week.txt.bak'
expect done sh -c 'sh backup.sh "$TMPDIR/empty" && echo done'
