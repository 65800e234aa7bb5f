expect 1.10.0 sh newer.sh 1.9.3 1.10.0
expect 10.0.0 sh newer.sh 10.0.0 9.99.99
expect 2.0.11 sh newer.sh 2.0.11 2.0.2
