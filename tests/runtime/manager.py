"""A program for a pod that knows nothing of Kubeling, and takes its flags as kubebuilder's does.

Like that one, it has its webhook on a port of its own choosing, and is ready once it reaches it.
"""

import argparse
import json
import os
import threading
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import ThreadingTCPServer
from urllib.request import urlopen

NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
WEBHOOK_PORT = int(os.environ["BUILT_IN_DEFAULT"])

parser = argparse.ArgumentParser()
parser.add_argument("--health-probe-bind-address")
parser.add_argument("--metrics-bind-address")
parser.add_argument("--webhook-cert-path")
parser.add_argument("--leader-elect", action="store_true")
parser.add_argument("--fetch")
flags = parser.parse_args()
usual_folder = Path(os.environ.get("TMPDIR", "/tmp"), "k8s-webhook-server/serving-certs")
facts = {
    "pod": os.environ["POD"],
    "certificate": Path(flags.webhook_cert_path or usual_folder, "tls.crt").read_text(),
    "namespace": flags.leader_elect and NAMESPACE_FILE.read_text(),
    "fetched": flags.fetch and urlopen(flags.fetch).read().decode(),
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        is_well = True
        if self.path == "/readyz":
            is_well = json.load(urlopen(f"http://localhost:{WEBHOOK_PORT}"))["pod"] == facts["pod"]
        self.send_response(200 if is_well else 500)
        self.end_headers()
        self.wfile.write(json.dumps(facts | {"server": self.server.purpose}).encode())


def serve(purpose, address):
    host, _, port = address.partition(":")
    server = ThreadingTCPServer((host or "127.0.0.1", int(port)), Handler)
    server.purpose = purpose
    threading.Thread(target=server.serve_forever, daemon=True).start()


serve("webhook", f":{WEBHOOK_PORT}")
serve("metrics", flags.metrics_bind_address)
serve("health", flags.health_probe_bind_address)
threading.Event().wait()
