"""A client of HTTP/2 that does only what it is told, on another library than the server's."""

import contextlib
import json
import socket
from urllib.parse import urlsplit

import h2.config
import h2.connection
import h2.events
import h2.settings

from tests.support.api import Api


class Exchange:
    def __init__(self, stream_id):
        self.id, self.data, self.headers = stream_id, b"", {}
        self.is_invited = self.has_ended = False
        self.reset = None

    @property
    def code(self):
        return int(self.headers[":status"])

    @property
    def body(self):
        return json.loads(self.data)


class Http2:
    """`window` is how much of each reply it takes. It never widens one of its own accord."""

    def __init__(self, kubeconfig, identity=None, window=2**30):
        api = Api(kubeconfig, identity)
        api.tls.set_alpn_protocols(["h2"])
        url = urlsplit(api.url)
        plain = socket.create_connection((url.hostname, url.port), timeout=60)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = api.tls.wrap_socket(plain, server_hostname=url.hostname)
        assert self.socket.selected_alpn_protocol() == "h2"
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.h2.decoder.max_header_list_size = 2**20
        self.exchanges, self.pongs, self.goodbye, self.has_ended = {}, 0, None, False
        self.h2.initiate_connection()
        self.h2.update_settings({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: window})
        self.h2.increment_flow_control_window(2**30)
        self.catch_up()

    def close(self):
        self.socket.close()

    def begin(self, method, path, headers=(), ends=True):
        exchange = Exchange(self.h2.get_next_available_stream_id())
        self.exchanges[exchange.id] = exchange
        first = {":method": method, ":scheme": "https", ":authority": "test", ":path": path}
        self.h2.send_headers(exchange.id, [*first.items(), *headers], end_stream=ends)
        return exchange

    def upload(self, exchange, data, ends=True, heeds_answer=True):
        """Stops if the server answers first, unless it is told not to heed that."""

        def room():
            return min(self.h2.local_flow_control_window(exchange.id), 16384)

        for start in range(0, len(data), 16384):
            piece = data[start : start + 16384]
            while piece:
                self.until(lambda: (heeds_answer and exchange.headers) or room())
                if heeds_answer and exchange.headers:
                    return
                size = room()
                self.h2.send_data(exchange.id, piece[:size])
                piece = piece[size:]
        if ends:
            self.h2.end_stream(exchange.id)

    def request(self, method, path, body=None, headers=()):
        exchange = self.begin(method, path, headers, ends=body is None)
        if body is not None:
            self.upload(exchange, body if isinstance(body, bytes) else json.dumps(body).encode())
        return self.finished(exchange)

    def finished(self, exchange):
        self.until(lambda: exchange.has_ended or exchange.reset is not None)
        return exchange

    def catch_up(self):
        """Returns once the server has read all that was sent."""
        before = self.pongs
        self.h2.ping(bytes(8))
        self.until(lambda: self.pongs > before)

    def send(self, raw=b""):
        with contextlib.suppress(OSError):
            self.socket.sendall(self.h2.data_to_send() + raw)

    def until(self, condition):
        self.send()
        while not condition():
            assert not self.has_ended, "the connection has ended"
            try:
                data = self.socket.recv(2**20)
            except TimeoutError:
                raise
            except OSError:
                data = b""
            self.has_ended = not data
            for event in self.h2.receive_data(data):
                self._note(event)
            self.send()

    def _note(self, event):
        exchange = self.exchanges.get(getattr(event, "stream_id", 0))
        match event:
            case h2.events.ResponseReceived():
                exchange.headers = dict(event.headers)
            case h2.events.InformationalResponseReceived():
                exchange.is_invited = True
            case h2.events.DataReceived():
                exchange.data += event.data
            case h2.events.StreamEnded():
                exchange.has_ended = True
            case h2.events.StreamReset():
                exchange.reset = event.error_code
            case h2.events.PingAckReceived():
                self.pongs += 1
            case h2.events.ConnectionTerminated():
                self.goodbye = event.error_code


def frame(type_, flags=0, stream_id=0, payload=b""):
    return len(payload).to_bytes(3) + bytes([type_, flags]) + stream_id.to_bytes(4) + payload
