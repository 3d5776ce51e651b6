import tomllib

from kubeling.runtime.containerd.daemon_files import write_daemon_files
from kubeling.runtime.containerd.layout import Layout
from kubeling.runtime.containerd.settings import ContainerdConfiguration, ImageRegistry


def test_settings_of_tls_go_only_to_servers_that_speak_it(tmp_path):
    mirrors = ("http://plain.test", "https://secure.test")
    registries = {"a.test": ImageRegistry(mirrors, plain_http=True, skip_verify=True)}
    (layout := Layout(tmp_path)).home.mkdir()
    write_daemon_files(layout, ContainerdConfiguration(registries))
    pulls = {"capabilities": ["pull", "resolve"]}
    assert tomllib.loads((layout.registries / "a.test/hosts.toml").read_text()) == {
        "server": "http://a.test",
        "host": {mirrors[0]: pulls, mirrors[1]: pulls | {"skip_verify": True}},
    }
