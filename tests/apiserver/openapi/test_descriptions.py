import sys

from kubeling.apiserver.openapi import descriptions
from kubeling.apiserver.openapi.descriptions import Description, Descriptions
from tests.support.descriptions import needs_texts
from tests.support.programs import run

OTHER_VERSION = '''
@dataclass
class Undocumented(DataclassDictMixIn):
    size: 'int'


@dataclass
class Widget(DataclassDictMixIn):
    """Widget is a thing.

      **parameters**

      * **from_** ``str`` - *(optional)* Where it is from.
      * **x_size** ``int`` - How large it is.
    """
    x_size: 'int'
'''


@needs_texts
def test_only_what_kubernetes_leaves_undescribed_has_no_text(kubeling_api):
    definitions = kubeling_api.get("/openapi/v2").ok()["definitions"]
    built_in = {name: each for name, each in definitions.items() if name.startswith("io.k8s.")}
    assert [name for name, each in built_in.items() if "description" not in each] == []
    bare = {
        name.rpartition(".")[2]
        for name, each in built_in.items()
        if any("description" not in field for field in each.get("properties", {}).values())
    }
    assert bare <= {
        *("CertificateSigningRequest", "CertificateSigningRequestList", "IngressRule"),
        *("ExternalDocumentation", "JSONSchemaProps", "WatchEvent"),
    }


def test_another_version_of_the_package_gives_what_it_has(tmp_path, monkeypatch):
    (tmp_path / "core_v1.py").write_text(OTHER_VERSION)
    monkeypatch.setattr(descriptions, "_files", lambda: {"core_v1": tmp_path / "core_v1.py"})
    texts = Descriptions()
    fields = {"from": "Where it is from.", "x-size": "How large it is."}
    assert texts.of("core.v1.Widget") == Description("Widget is a thing.", fields)
    for missing in ("core.v1.Undocumented", "core.v1.Pod", "apps.v1.Deployment"):
        assert texts.of(missing) == Description()


@needs_texts
def test_the_package_is_read_without_being_imported():
    program = f"""
import sys
from {descriptions.__name__} import Descriptions
print(Descriptions().of("core.v1.Pod").of_type.split()[0], "lightkube" in sys.modules)
"""
    assert run(sys.executable, "-c", program).stdout.split() == ["Pod", "False"]
