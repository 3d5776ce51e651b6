"""HTTP, TLS and gRPC, with no knowledge of Kubernetes' objects.

The API server and the kubelet both serve HTTPS to peers whom they cannot trust, on the one event
loop that runs the whole cluster. A peer that sends half a request, or never reads its reply, must
not be able to fill the memory or hold up the loop. So the server here is a small one of our own, on
the parser httptools, which knows what each connection holds. Outgoing calls use aiohttp and grpcio.

For the server, read `messages.py` and `server.py`, then follow a request through `listener.py`,
`connection.py`, `parsing.py` and `sending.py`. `budget.py` and `lingering.py` deal with slow peers.
`http2/` does the same for HTTP/2, and `client_certificates.py` decides whose certificate counts.
For outgoing calls, read `client.py`, `proxy.py` and `rpc.py`. `upgrade.py`, `websocket.py` and
`spdy.py` carry the streams of `kubectl exec` and `kubectl port-forward`.
`relay.py` passes a port on.

Upstream: none; Go's net/http does most of this, and the streams are in
staging/src/k8s.io/apimachinery/pkg/util/httpstream.
Differs: outgoing calls use HTTP/1.1 only, so each watch of a joined node takes a connection.
"""
