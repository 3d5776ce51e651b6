import pytest

from tests.support.admission import GROUP, MARK, marked, rule
from tests.support.objects import config_map, named
from tests.support.waiting import eventually

CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap"}


@pytest.fixture
def verdict(api, core):
    """The reason for which a marked ConfigMap with this data is refused, or None."""

    def ask(headers=None, **data):
        reply = api.post(f"{core}/configmaps", marked(**data), headers=headers, dryRun="All")
        return None if reply.code == 201 else reply.body["message"].partition("denied request: ")[2]

    return ask


def test_a_refusal_names_the_policy_and_its_binding(api, core, namespace, configure):
    name = configure.policy({"expression": "object.data.a == 'x'", "reason": "Forbidden"})
    message = (
        f"ValidatingAdmissionPolicy '{name}' with binding '{namespace}-1' denied request: "
        "failed expression: object.data.a == 'x'"
    )
    status = api.post(f"{core}/configmaps", marked(a="y")).body
    assert (status["code"], status["reason"]) == (403, "Forbidden")
    assert status["message"] == f'configmaps "probe" is forbidden: {message}'
    assert status["details"] == {
        "name": "probe",
        "kind": "configmaps",
        "causes": [{"message": message}],
    }
    assert api.post(f"{core}/configmaps", marked(b="y")).code == 422
    assert api.post(f"{core}/configmaps", marked(a="x")).code == 201


def test_variables_are_lazy_and_messages_fall_back(configure, verdict, namespace):
    configure.policy(
        {
            "expression": "has(object.data.skip) || !variables.big",
            "messageExpression": "object.data.say + ' in ' + namespaceObject.metadata.name",
            "message": "too big",
        },
        variables=[
            {"name": "size", "expression": "int(object.data.size)"},
            {"name": "big", "expression": "variables.size > 5"},
        ],
        matchConditions=[{"name": "on", "expression": "!has(object.data.off)"}],
    )
    assert [verdict(size="5"), verdict(skip=""), verdict(size="9", off="")] == [None] * 3
    assert verdict(size="9", say="no") == f"no in {namespace}"
    assert [verdict(size="9"), verdict(size="9", say="two\nlines")] == ["too big"] * 2
    assert verdict(a="") == (
        "expression 'has(object.data.skip) || !variables.big' resulted in error: "
        'composited variable "big" fails to evaluate: '
        'composited variable "size" fails to evaluate: no such key: size'
    )


def test_a_binding_may_only_warn_and_a_policy_may_ignore_faults(api, core, namespace, configure):
    name = configure.policy(
        {"expression": "object.missing == 1"},
        {"expression": "oldObject == null || oldObject.data == object.data", "message": "frozen"},
        failurePolicy="Ignore",
        binding={"validationActions": ["Warn", "Audit"]},
    )
    assert api.post(f"{core}/configmaps", marked(a="1")).warnings == []
    reply = api.put(f"{core}/configmaps/probe", marked(a="2"))
    who = f"ValidatingAdmissionPolicy '{name}' with binding '{namespace}-1'"
    assert (reply.code, reply.warnings) == (200, [f"Validation failed for {who}: frozen"])


def test_each_selected_parameter_must_be_satisfied(api, core, configure, verdict):
    reference = {"selector": {"matchLabels": {"ban": "yes"}}, "parameterNotFoundAction": "Deny"}
    configure.policy(
        {
            "expression": "object.data.a != params.data.a",
            "messageExpression": "'' + params.metadata.name",
        },
        paramKind=CONFIG_MAP,
        binding={"paramRef": reference},
    )
    missing = "no params found for policy binding with `Deny` parameterNotFoundAction"
    eventually(lambda: verdict(a="1") == f"failed to configure binding: {missing}")
    for value in "12":
        api.post(
            f"{core}/configmaps", config_map(f"ban-{value}", {"a": value}, labels={"ban": "yes"})
        ).ok()
    eventually(lambda: [verdict(a=value) for value in "123"] == ["ban-1", "ban-2", None])


def test_an_unknown_parameter_kind_is_a_fault_of_the_policy(configure, verdict):
    configure.policy(
        {"expression": "true"}, paramKind={"apiVersion": "no.example.com/v1", "kind": "K"}
    )
    assert verdict() == (
        "failed to configure policy: "
        "failed to find resource referenced by paramKind: 'no.example.com/v1, Kind=K'"
    )


def test_a_binding_can_exclude_objects_by_name(api, core, configure):
    excluded = {"excludeResourceRules": [rule("configmaps", resourceNames=["spared"])]}
    configure.policy({"expression": "false"}, binding={"matchResources": excluded})
    assert [api.post(f"{core}/configmaps", marked(n)).code for n in ("spared", "other")] == [
        201,
        422,
    ]


def test_expressions_can_ask_the_authorizer(configure, verdict):
    account = "authorizer.serviceAccount(request.namespace, 'default')"
    configure.policy(
        {"expression": "authorizer.requestResource.check('approve').allowed()", "message": "admin"},
        {
            "expression": f"{account}.group('').resource('secrets').check('get').allowed()",
            "message": "account",
        },
    )
    assert verdict() == "account"


def test_a_question_to_the_authorizer_may_have_selectors(configure, verdict):
    pods = "authorizer.group('').resource('pods').labelSelector('a=b').fieldSelector('c=d')"
    configure.policy({"expression": f"!{pods}.check('list').allowed()", "message": "may list"})
    assert verdict() == "may list"


def test_a_costly_expression_is_cut_short(configure, verdict):
    expression = "object.data.all(k, !object.data[k].contains(object.data[k] + '!'))"
    configure.policy({"expression": expression})
    assert verdict(a="x" * 100) is None
    assert verdict(a="x" * 20_000).endswith("operation cancelled: actual cost limit exceeded")


def test_the_writer_of_a_policy_must_be_able_to_read_its_parameters(api, unique):
    rbac = "/apis/rbac.authorization.k8s.io/v1"
    grant = {"apiGroups": ["admissionregistration.k8s.io"], "resources": ["*"], "verbs": ["create"]}
    reference = {"kind": "ClusterRole", "name": unique}
    subjects = [{"kind": "User", "name": unique}]
    spec = {
        "matchConstraints": {"resourceRules": [rule("none")]},
        "validations": [{"expression": "true"}],
    }

    def write(**more):
        path, body = f"{GROUP}/validatingadmissionpolicies", named(unique) | {"spec": spec | more}
        return api.post(path, body, headers={"Impersonate-User": unique}, dryRun="All")

    api.post(f"{rbac}/clusterroles", named(unique) | {"rules": [grant]}).ok()
    api.post(
        f"{rbac}/clusterrolebindings", named(unique) | {"roleRef": reference, "subjects": subjects}
    ).ok()
    try:
        eventually(lambda: write().code == 201)
        assert write(paramKind=CONFIG_MAP).fields == {"spec.paramKind"}
    finally:
        api.delete(f"{rbac}/clusterrolebindings/{unique}")
        api.delete(f"{rbac}/clusterroles/{unique}")


def test_the_status_reports_expressions_that_do_not_fit_the_kind(api, configure):
    name = configure.policy(
        {"expression": "object.spec.replicas > 1"},
        {"expression": "object.spec.replicas > '1'", "messageExpression": "'' + object.nope"},
        rules=[rule("deployments", group="apps")],
    )
    path = f"{GROUP}/validatingadmissionpolicies/{name}"
    status = eventually(lambda: api.get(path).ok()["status"])
    assert status["observedGeneration"] == 1
    overload, field = status["typeChecking"]["expressionWarnings"]
    assert overload == {
        "fieldRef": "spec.validations[1].expression",
        "warning": "apps/v1, Kind=Deployment: ERROR: <input>:1:22: "
        "found no matching overload for '_>_' applied to '(int, string)'\n"
        " | object.spec.replicas > '1'\n | .....................^\n",
    }
    assert field["fieldRef"] == "spec.validations[1].messageExpression"
    assert "undefined field 'nope'" in field["warning"]


def test_tables_summarize_each_configuration(api, namespace, configure):
    def cells(plural, name):
        accept = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}
        table = api.get(f"{GROUP}/{plural}/{name}", headers=accept).ok()
        columns = [column["name"] for column in table["columnDefinitions"]]
        return dict(zip(columns[1:-1], table["rows"][0]["cells"][1:-1], strict=True))

    reference = {"name": "limits", "parameterNotFoundAction": "Allow"}
    name = configure.policy(
        {"expression": "true"}, paramKind=CONFIG_MAP, binding={"paramRef": reference}
    )
    assert cells("validatingadmissionpolicies", name) == {
        "Validations": 1,
        "ParamKind": "v1/ConfigMap",
    }
    bindings = "validatingadmissionpolicybindings"
    assert cells(bindings, f"{namespace}-1") == {"PolicyName": name, "ParamRef": "*/limits"}
    assert cells(bindings, f"{namespace}-3")["ParamRef"] == "<unset>"
    term = {"key": "k", "operator": "In", "values": ["a", "b"]}
    selector = {"matchLabels": MARK, "matchExpressions": [term]}
    reference = {"selector": selector, "parameterNotFoundAction": "Allow"}
    spec = {"policyName": name, "validationActions": ["Audit"], "paramRef": reference}
    assert cells(bindings, configure.create(bindings, {"spec": spec}))["ParamRef"] == (
        "&LabelSelector{MatchLabels:map[string]string{admit: yes,},MatchExpressions:"
        "[]LabelSelectorRequirement{LabelSelectorRequirement{Key:k,Operator:In,Values:[a b],},},}"
    )
    hooks = "mutatingwebhookconfigurations"
    assert cells(hooks, configure.create(hooks, {})) == {"Webhooks": 0}


def test_no_name_is_given_while_a_collection_is_deleted(api, core, configure):
    api.post(f"{core}/configmaps", marked("guarded")).ok()
    configure.policy({"expression": "has(request.name)", "message": "name it"})
    refusal = api.delete(f"{core}/configmaps", labelSelector="admit")
    assert refusal.code == 422
    assert refusal.body["message"].startswith('configmaps "Unknown" is forbidden')
    assert api.delete(f"{core}/configmaps/guarded").code == 200
