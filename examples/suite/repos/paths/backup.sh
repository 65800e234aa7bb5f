#!/bin/sh
# Copies each .txt file in a folder to NAME.bak.
for file in $(ls $1/*.txt); do
	cp $file $file.bak
done
