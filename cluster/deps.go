package cluster

import (
	_ "go.etcd.io/etcd/client/v3"
	_ "gocloud.dev/blob/fileblob"
	_ "gocloud.dev/blob/s3blob"
)
