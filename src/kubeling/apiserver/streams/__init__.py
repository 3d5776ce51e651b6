"""`exec`, `attach` and `portforward`: a client joined to a stream that a node serves.

`kubectl exec` needs input, output, errors and an exit code over one connection, so its request is
upgraded from HTTP to a WebSocket or to SPDY. The API server admits the request, asks the pod's node
where the stream is, and then carries bytes both ways until either end hangs up.

Read `serving` for the request, `relaying` for the connection, and `translation` for the case in
which the two ends speak different protocols. `one_way` sends watches and logs over a WebSocket.

Upstream: ExecREST, AttachREST and PortForwardREST, in pkg/registry/core/pod/rest/subresources.go.
Differs: for a node in this process, the stream goes to the runtime with no kubelet server between.
"""
