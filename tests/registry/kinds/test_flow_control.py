from kubeling.registry.kinds.flowcontrol import initial
from tests.support.objects import named
from tests.support.tables import table_row
from tests.support.waiting import eventually

SCHEMAS = "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas"
LEVELS = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations"


def test_the_initial_objects(api):
    for path, specs in ((SCHEMAS, initial.flow_schemas()), (LEVELS, initial.priority_levels())):
        served = {
            obj["metadata"]["name"]: obj["spec"]
            for obj in api.items(path)
            if "apf.kubernetes.io/autoupdate-spec" in obj["metadata"].get("annotations", ())
        }
        assert served == specs
    assert list(table_row(api, f"{LEVELS}/system").values()) == ["Limited", 30, 64, 6, 50]
    assert list(table_row(api, f"{SCHEMAS}/exempt").values()) == ["exempt", 1, "<none>", "False"]


def test_the_mandatory_objects_keep_their_specs(api):
    def change(path, **spec):
        return api.patch(path, {"spec": spec}, dryRun="All")

    assert change(f"{SCHEMAS}/catch-all", matchingPrecedence=9999).fields == {"spec"}
    assert change(f"{LEVELS}/catch-all", limited={"lendablePercent": 5}).fields == {"spec"}
    assert change(f"{LEVELS}/exempt", exempt={"lendablePercent": 5}).code == 200


def test_a_schema_dangles_while_its_level_is_missing(api, unique):
    def missing():
        return table_row(api, f"{SCHEMAS}/{unique}")["MissingPL"]

    api.post(
        SCHEMAS, named(unique) | {"spec": {"priorityLevelConfiguration": {"name": unique}}}
    ).ok()
    eventually(lambda: missing() == "True")
    spec = {"type": "Limited", "limited": {"limitResponse": {"type": "Reject"}}}
    api.post(LEVELS, named(unique) | {"spec": spec}).ok()
    eventually(lambda: missing() == "False")
    api.delete(f"{LEVELS}/{unique}").ok()
    eventually(lambda: missing() == "True")
    api.delete(f"{SCHEMAS}/{unique}").ok()
