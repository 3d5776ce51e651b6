"""The check of keys finds planted mistakes of each form, and leaves right code alone."""

import ast
import re

import pytest

from scripts.check_keys import recall
from scripts.check_keys.inference import findings_in
from scripts.check_keys.report import complaints_about

# Each has one `<right|wrong>` key.
PLANTED = [
    'x["spec"]["<nodeName|nodeNam>"]',
    'x["<finalizers|finalisers>"]',
    'x["spec"]["<nodeName|node_name>"]',
    'x["<nodeName|node_name>"]',
    'x["metadata"]["<generation|replicas>"]',
    'x["metadata"]["<name|Name>"]',
    'x.get("status", EMPTY).get("<phase|nodeName>")',
    '(x.get("metadata") or {}).pop("<uid|id>", None)',
    'x["metadata"].setdefault("<labels|label>", {})',
    'x["spec"]["containers"][0]["<image|replicas>"]',
    'x["spec"]["selector"]["<matchLabels|matchLabel>"]',
    'pod["status"]["<hostIP|nodeName>"]',
    'old_job["spec"]["<parallelism|replicas>"]',
    'def f(node): return node["spec"]["<taints|tolerations>"]',
    '[each["spec"]["<nodeName|taints>"] for each in pods]',
    'found = pod["spec"]\nfound["<volumes|replicas>"]',
    'if found := pod["spec"].get("affinity"): found["<podAffinity|weight>"]',
    'first, second = pod["spec"], pod["status"]\nsecond["<phase|volumes>"]',
    'for each in pod["spec"].get("tolerations") or (): each["<effect|name>"]',
    'for i, each in enumerate(sorted(pod["spec"]["volumes"])): each["<name|command>"]',
    'for each in owners_of(x): each["<uid|namespace>"]',
    '"<deletionTimestamp|deletedAt>" in x["metadata"]',
    '"<replicas|replcas>" not in x',
    'dig(pod, "status", "<startTime|started>")',
    'text_at(x, "metadata", "<namespace|namespaces>")',
    'Column("Ready", value_at("status.<readyReplicas|readyPods>", 0))',
    'invalid(f"spec.ports[{index}].<nodePort|nodePorts>", port, "is taken")',
    'invalid("<status|stauts>.replicas", 0, "")',
    "updated(x, <reason|raeson>=None)",
    'updated(pod["spec"], {"<nodeName|node>": name})',
    'filled(job["spec"], <completions|replicas>=1)',
    "with_metadata(x, <labels|data>=None)",
    "with_spec(pod, <nodeName|phase>=name)",
    'with_status(pod, conditions=[{"<type|kind>": "Ready"}])',
    'rolling(<maxSurge|maxSurges>="25%")',
    'def check(service: Field): service["spec"]["<ports|port_>"].required()',
    'for each in pod["spec"]["containers"].required(): each["<name|path>"].required()',
    '{"metadata": {"<name|title>": name}}',
    '{"kind": "Pod", "<metadata|meta>": {}, "spec": {}}',
    '{"type": "Ready", "status": "True", "<reason|reson>": why}',
    '{"<type|tpye>": "Ready", "status": "True"}',
    'pod["spec"] | {"<priority|weight>": 0}',
    'stored | {"<data|dta>": data}',
    'spec_of(attributes)["<containers|container>"]',
    'pod["status"]["conditions"] = [{"<status|state>": "True"}]',
    'for key in ("containers", "<initContainers|sidecars>"): pod["spec"][key]',
    'KEYS = ("limits", "<requests|wants>")\ndef f(x): return [x["resources"][k] for k in KEYS]',
    'for key, rule in {"<name|title>": 1}.items(): x["metadata"][key]',
    'only(x, "image", "<command|comand>")',
    'frozen(x, "<storageClassName|storageClasName>")',
    '"name <hostPath|hostPaht> secret".split()',
]
RIGHT = [
    'pod["metadata"]["labels"]["app"]',
    'x["resources"]["limits"]["example.com/gpu"]',
    'node["status"]["capacity"]["gpus"]',
    'annotations_of(x).get("anything")',
    'x["spec"]["selector"]["app"]',
    'os.environ["HOME"]',
    'def f(nodes: list["Tree"]) -> dict[str, "leaf"]: ...',
    're.match("(?P<digest>.*)", text)["digest"]',
    'found = pod["spec"]\nif x: found = pod["status"]\nfound["nodeName"]',
    'for each in pod["spec"]["volumes"]: pass\nfor each in others: each["image"]',
    'pod = x["involvedObject"]\npod["uid"]',
    '"compacted" in str(error)',
]


def wrong_keys(source):
    return [finding.key for finding in findings_in(ast.parse(source))]


@pytest.mark.parametrize("template", PLANTED)
def test_a_planted_mistake_is_caught_and_its_correction_is_not(template):
    before, right, wrong, after = re.split(r"<(\w+)\|(\w+)>", template)
    assert wrong_keys(before + right + after) == []
    assert wrong_keys(before + wrong + after) == [wrong]


@pytest.mark.parametrize("source", RIGHT)
def test_what_is_no_field_of_a_struct_is_left_alone(source):
    assert wrong_keys(source) == []


def test_a_complaint_gives_the_place_the_key_and_the_nearest_name(tmp_path):
    (tmp_path / "binder.py").write_text('\npod["spec"]["nodeNam"]\n')
    assert list(complaints_about(tmp_path, {})) == [
        f'{tmp_path}/binder.py:2: "nodeNam" is no field of PodSpec; the nearest is "nodeName"'
    ]


def test_another_format_excuses_only_its_own_keys_in_its_own_module(tmp_path):
    (tmp_path / "routes.py").write_text('x["prefsrc"], x["hostIp"]')
    (tmp_path / "status.py").write_text('x["prefsrc"]')
    first, second = complaints_about(tmp_path, {"routes.py": {"prefsrc"}})
    assert 'routes.py:1: "hostIp"' in first
    assert 'status.py:1: "prefsrc"' in second


def test_an_excuse_that_is_not_needed_is_an_error(tmp_path):
    (tmp_path / "routes.py").write_text('x["name"]')
    allowed = {"routes.py": {"name"}, "gone.py": {"dst"}}
    assert list(complaints_about(tmp_path, allowed)) == [
        'other_formats.toml: gone.py does not need "dst"; remove it',
        'other_formats.toml: routes.py does not need "name"; remove it',
    ]


def test_most_misspellings_of_the_real_source_are_caught():
    caught, made = recall.measure(recall.misspelt, 300, seed=0)
    assert caught["look-up"] >= 0.9 * made["look-up"]
    assert caught.total() >= 0.75 * made.total()
