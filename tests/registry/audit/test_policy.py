import pytest

from kubeling import SetupError
from kubeling.assembly.configuration import read_configuration
from kubeling.machinery.users import User
from kubeling.registry.auth.attributes import AuthorizationAttributes
from tests.support.auditing import audit_log, policy

JANE = User("jane", ("ops",))
REQUESTS = {
    "pod": {"resource": "pods", "namespace": "shop", "name": "web"},
    "log": {"resource": "pods", "subresource": "log", "namespace": "shop", "name": "web"},
    "node": {"resource": "nodes", "name": "one"},
    "job": {"group": "batch", "resource": "jobs", "namespace": "other", "name": "web"},
    "health": {"path": "/healthz/ping"},
}


def detail_for(document, request):
    asked = AuthorizationAttributes(JANE, "get", **REQUESTS[request])
    return read_configuration(document).audit_policy.detail_for(asked)


@pytest.mark.parametrize(
    ("rule", "matched"),
    [
        ({}, "pod log node job health"),
        ({"users": ["jane"], "userGroups": ["dev", "ops"], "verbs": ["get"]}, " ".join(REQUESTS)),
        ({"users": ["joe"]}, ""),
        ({"userGroups": ["dev"]}, ""),
        ({"verbs": ["list"]}, ""),
        ({"namespaces": ["shop"]}, "pod log"),
        ({"namespaces": [""]}, "node"),
        ({"resources": [{"group": ""}]}, "pod log node"),
        ({"resources": [{"resources": ["pods"]}]}, "pod"),
        ({"resources": [{"resources": ["pods/*"]}]}, "pod log"),
        ({"resources": [{"resources": ["*/log"]}, {"group": "batch"}]}, "log job"),
        ({"resources": [{"resources": ["*"], "resourceNames": ["web"]}]}, "pod log"),
        ({"nonResourceURLs": ["/healthz"]}, ""),
        ({"nonResourceURLs": ["/healthz*"]}, "health"),
        ({"nonResourceURLs": ["*"]}, "health"),
    ],
)
def test_which_requests_a_rule_matches(rule, matched):
    document = policy({"level": "Metadata"} | rule)
    assert [each for each in REQUESTS if detail_for(document, each)] == matched.split()


def test_the_first_rule_decides_and_adds_to_what_the_policy_omits():
    document = policy(
        {"level": "None", "namespaces": ["other"]},
        {
            "level": "Request",
            "namespaces": [""],
            "omitStages": ["Panic"],
            "omitManagedFields": False,
        },
        {"level": "Metadata"},
        omitStages=["RequestReceived"],
        omitManagedFields=True,
        metadata={"name": "kept"},
    )
    assert detail_for(document, "job") is None
    assert detail_for(document, "node") == ("Request", ("RequestReceived", "Panic"), False)
    assert detail_for(document, "pod") == ("Metadata", ("RequestReceived",), True)


@pytest.mark.parametrize(
    ("documents", "complaint"),
    [
        ([policy()], "rules: must have at least one rule"),
        ([policy({})], r"rules\[0\].level: required"),
        ([policy({"level": "All"})], r"rules\[0\].level: invalid"),
        ([policy({"level": "None", "user": ["a"]})], r"rules\[0\].user: unknown field"),
        ([policy({"level": "None", "omitStages": ["Start"]})], r"omitStages\[0\]: invalid"),
        ([policy({"level": "None", "nonResourceURLs": ["/*/x"]})], "only as its last"),
        ([policy({"level": "None", "nonResourceURLs": ["*"], "namespaces": ["a"]})], "to both"),
        ([policy({"level": "None", "resources": [{"group": "apps/v1"}]})], "group: a lowercase"),
        ([policy({"level": "None", "resources": [{"resourceNames": ["a"]}]})], "at least one"),
        ([policy({"level": "None"}), audit_log(maxSize=100)], "maxSize: must be a size"),
        ([audit_log()], "add a Policy"),
    ],
)
def test_a_mistake_is_refused_with_its_place(documents, complaint):
    with pytest.raises(SetupError, match=complaint):
        read_configuration(documents)
