expect hello-world sh slug.sh 'Hello World'
expect what-s-new-in-2-0 sh slug.sh " What's new in 2.0? "
