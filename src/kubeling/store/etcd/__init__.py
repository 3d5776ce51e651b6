"""A store in etcd 3.4 or later, which several processes share."""
