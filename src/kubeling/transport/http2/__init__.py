"""HTTP/2, in which one connection carries many requests at once, each as a stream.

kubectl and client-go prefer it: a controller with fifty watches needs one connection, not fifty.
The frames, the compression of headers and the windows of flow control are the work of libnghttp2,
through ngh2. What is left for us is to give each stream the guarantees that an HTTP/1.1 connection
has. A handler cannot tell the two apart, except that nothing can be upgraded here: for `kubectl
exec`, clients open a connection that offers only HTTP/1.1.

Read `connection.py`, then `stream.py`. `heads.py` converts headers, and `limits.py` has the bounds.
This package is imported when the first such client connects.

Upstream: Go's x/net/http2, set up in staging/src/k8s.io/apiserver/pkg/server/secure_serving.go.
Differs: a request's headers may take 64 KiB, not 1 MiB. An anonymous client keeps its connection,
and is charged for it, where Kubernetes closes it after each request.
"""
