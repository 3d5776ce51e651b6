import json

AUTO_UPDATE = "rbac.authorization.kubernetes.io/autoupdate"


def test_a_start_gives_default_roles_back_what_they_lack_and_takes_nothing(service):
    def edit(subject, **fields):
        service.kubectl("patch", subject, "--type=merge", "--patch", json.dumps(fields))

    service.up("--runtime=simulated")
    added = {"verbs": ["get"], "nonResourceURLs": ["/healthz", "/ours"]}
    ann = {"kind": "User", "name": "ann", "apiGroup": "rbac.authorization.k8s.io"}
    before = service.get("clusterrolebinding/system:discovery")
    untouched = service.get("clusterrole/edit"), service.get("clusterrole/system:node")
    edit("clusterrole/system:public-info-viewer", rules=[added], metadata={"labels": None})
    edit("clusterrolebinding/system:discovery", subjects=[ann])
    edit(
        "clusterrole/system:basic-user", rules=[], metadata={"annotations": {AUTO_UPDATE: "false"}}
    )
    service.kubeling("down")
    service.up()

    viewer = service.get("clusterrole/system:public-info-viewer")
    paths = [path for rule in viewer["rules"] for path in rule["nonResourceURLs"]]
    assert paths == ["/healthz", "/ours", "/livez", "/readyz", "/version", "/version/"]
    assert viewer["metadata"]["labels"] == {"kubernetes.io/bootstrapping": "rbac-defaults"}
    assert service.get("clusterrolebinding/system:discovery")["subjects"] == [
        ann,
        *before["subjects"],
    ]
    assert not service.get("clusterrole/system:basic-user")["rules"]
    assert (service.get("clusterrole/edit"), service.get("clusterrole/system:node")) == untouched
