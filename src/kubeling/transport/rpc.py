"""gRPC calls whose messages are declared in a line each, with no generated code.

Kubeling calls containerd, CSI drivers and etcd over gRPC. The usual way is to compile their
`.proto` files into Python modules. Those are thousands of lines that nobody can read, are tied to
the version of protobuf that made them, and describe far more than we use. But on the wire a field
is only a number and a type, and a reader skips the fields that it does not know. So it is enough to
declare those that we use, and `Messages` builds the classes at import:

    health = Messages(
        "grpc.health.v1",  # the `package` of the .proto file
        {"CheckRequest": "service=1 string", "CheckResponse": "status=1 int32"},
    )
    reply = await GrpcChannel(address, health).call("Health", "Check", {"service": ""}, 5)

Fields are separated by commas, and each is `name=number type`:

    In a .proto file                    Here
    string id = 1;                      id=1 string
    Mount mount = 2;                    mount=2 Mount       (declared in the same `Messages`)
    repeated string args = 3;           args=3 []string
    map<string, string> labels = 4;     labels=4 {}string   (keys are always strings)
    State state = 5;                    state=5 int32       (an enum travels as its number)

The package, the service, the method, and each number and type must be those of the `.proto` file. A
wrong number raises nothing: the field just arrives empty. The names of fields and messages are not
sent, so they are ours to choose, but a method `M` takes `MRequest` and returns `MResponse`. The
sources are:

    CRI      staging/src/k8s.io/cri-api/pkg/apis/runtime/v1/api.proto, in Kubernetes
    plugins  staging/src/k8s.io/kubelet/pkg/apis/pluginregistration/v1/api.proto, in Kubernetes
    CSI      csi.proto, in container-storage-interface/spec
    etcd     api/etcdserverpb/rpc.proto and api/mvccpb/kv.proto, in etcd-io/etcd
    health   grpc/health/v1/health.proto, in grpc/grpc-proto

Upstream: none; Kubernetes generates Go code from these files.
"""

import asyncio
import contextlib
import os
from collections.abc import AsyncGenerator, Mapping
from typing import Any, NamedTuple

# Read once, as gRPC loads. Its fork handlers stall the start of every subprocess.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = ("bool", "bytes", "int32", "int64", "string", "uint32", "uint64")
_MAX_MESSAGE_BYTES = 16 * 1024 * 1024


class RpcError(Exception):
    """A call has failed. Its text is the message of the gRPC status."""

    def __init__(self, code: str, details: str) -> None:
        super().__init__(details)
        self.code = code
        """The name of the gRPC status, such as `NOT_FOUND`."""


class Messages:
    """The message classes of one protobuf package, by name. See above for the notation."""

    def __init__(self, package: str, declarations: Mapping[str, str]) -> None:
        self.package = package
        file = descriptor_pb2.FileDescriptorProto(name=package, package=package, syntax="proto3")
        for name, fields in declarations.items():
            message = file.message_type.add(name=name)
            for field in filter(None, fields.split(",")):
                self._add_field(message, *field.replace("=", " ").split())
        self._pool = descriptor_pool.DescriptorPool()
        self._pool.AddSerializedFile(file.SerializeToString())  # type: ignore[no-untyped-call,unused-ignore]

    def __getitem__(self, name: str) -> Any:
        descriptor = self._pool.FindMessageTypeByName(f"{self.package}.{name}")  # type: ignore[no-untyped-call,unused-ignore]
        return message_factory.GetMessageClass(descriptor)

    def _add_field(
        self, message: descriptor_pb2.DescriptorProto, name: str, number: str, type_: str
    ) -> None:
        field = message.field.add(name=name, number=int(number), label=_Field.LABEL_OPTIONAL)
        if type_.startswith(("[]", "{}")):
            field.label = _Field.LABEL_REPEATED
            prefix, type_ = type_[:2], type_[2:]
            if prefix == "{}":  # on the wire, a map is a list of messages with a key and a value
                entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
                entry.options.map_entry = True
                self._add_field(entry, "key", "1", "string")
                self._add_field(entry, "value", "2", type_)
                type_ = f"{message.name}.{entry.name}"
        if type_ in _SCALARS:
            field.type = _Field.Type.Value(f"TYPE_{type_.upper()}")
        else:
            field.type, field.type_name = _Field.TYPE_MESSAGE, f".{self.package}.{type_}"


class Tls(NamedTuple):
    """A client's credentials, as PEM. With no authority, those of the machine are trusted."""

    authority: bytes | None = None
    key: bytes | None = None
    certificate: bytes | None = None


class GrpcChannel:
    """A connection to one gRPC server. It is made at the first call, and again if it breaks."""

    def __init__(
        self, target: str, messages: Messages, tls: Tls | None = None, *, pings: bool = False
    ) -> None:
        """`pings` notices a dead connection, but most servers hang up on a client that does so."""
        options: list[tuple[str, Any]] = [
            ("grpc.max_receive_message_length", _MAX_MESSAGE_BYTES),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 1000),
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),  # so that a new channel is a new connection
        ]
        if pings:
            options += [("grpc.keepalive_time_ms", 10_000), ("grpc.http2.ping_timeout_ms", 5000)]
        if tls:
            credentials = grpc.ssl_channel_credentials(*tls)
            self._channel = grpc.aio.secure_channel(target, credentials, options)
        else:
            options.append(("grpc.default_authority", "localhost"))
            self._channel = grpc.aio.insecure_channel(target, options)
        self._messages = messages

    async def call(self, service: str, method: str, fields: Mapping[str, Any], wait: float) -> Any:
        """Sends `<method>Request`, and waits `wait` seconds for `<method>Response`."""
        request = self._messages[f"{method}Request"](**fields)
        path = f"/{self._messages.package}.{service}/{method}"
        try:
            send: Any = self._channel.unary_unary(path)
            reply: bytes = await send(request.SerializeToString(), timeout=wait)
        except grpc.aio.AioRpcError as error:
            raise RpcError(error.code().name, error.details() or "") from None
        return self._messages[f"{method}Response"].FromString(reply)

    async def follow(
        self,
        service: str,
        method: str,
        fields: Mapping[str, Any],
        headers: Mapping[str, str],
        *,
        two_way: bool = True,
    ) -> AsyncGenerator[Any, None]:
        """Opens a stream, sends one request on it, and yields each response.

        With `two_way` our side of the stream stays open, as a watch on etcd needs.
        """
        request = self._messages[f"{method}Request"](**fields)
        response = self._messages[f"{method}Response"]
        path = f"/{self._messages.package}.{service}/{method}"
        stream: Any = self._channel.stream_stream(path)(metadata=tuple(headers.items()))
        try:
            with contextlib.suppress(asyncio.InvalidStateError):  # reading says why it has ended
                await stream.write(request.SerializeToString())
                if not two_way:
                    await stream.done_writing()
            async for reply in stream:
                yield response.FromString(reply)
        except grpc.aio.AioRpcError as error:
            raise RpcError(error.code().name, error.details() or "") from None
        finally:
            stream.cancel()

    async def close(self) -> None:
        await self._channel.close(None)
        await _await_cancellations()


async def _await_cancellations() -> None:
    """gRPC reports the end of a cancelled call to its event loop a moment later.

    If that loop has closed by then, the report raises in another loop of the process. So this asks
    a question that needs no connection, whose answer queues up behind those reports.
    """
    async with grpc.aio.insecure_channel("unix:/dev/null") as idle:
        await idle.wait_for_state_change(grpc.ChannelConnectivity.SHUTDOWN)
