"""Webhooks and policies that reach no further than the marked objects of one namespace."""

import base64
import json

from tests.support.objects import config_map, named
from tests.support.waiting import eventually

GROUP = "/apis/admissionregistration.k8s.io/v1"
MARK = {"admit": "yes"}
ALLOW = {"allowed": True}


def rule(*resources, group="", version="v1", operations=("*",), **more):
    names = {"apiGroups": [group], "apiVersions": [version], "resources": resources}
    return names | {"operations": operations, **more}


def marked(name="probe", **data):
    return config_map(name, data, labels=MARK)


def patching(*operations):
    patch = base64.b64encode(json.dumps(operations).encode()).decode()
    return ALLOW | {"patchType": "JSONPatch", "patch": patch}


class Configurations:
    """Each method returns once what it made is in force, which takes Kubernetes a moment."""

    def __init__(self, api, namespace, prefix=None):
        self._prefix = prefix or namespace
        self._api, self._namespace, self._paths = api, namespace, []
        self._selectors = {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "objectSelector": {"matchLabels": MARK},
        }

    def create(self, plural, body):
        name = f"{self._prefix}-{len(self._paths)}"
        self._api.post(f"{GROUP}/{plural}", named(name) | body).ok()
        self._paths.append(f"{GROUP}/{plural}/{name}")
        return name

    def webhooks(self, sort, *hooks):
        """The hooks are named `0.example.com` and so on."""
        common = {"sideEffects": "None", "admissionReviewVersions": ["v1"]} | self._selectors
        sentinel = {
            "clientConfig": {"service": {"namespace": self._namespace, "name": "absent"}},
            "rules": [rule("secrets")],
        }
        webhooks = [
            common | {"name": f"{index}.example.com", "rules": [rule("configmaps")]} | hook
            for index, hook in enumerate((*hooks, sentinel))
        ]
        self.create(f"{sort}webhookconfigurations", {"webhooks": webhooks})
        self._await_refusal('service "absent" not found')

    def policy(self, *validations, binding=None, rules=None, **spec):
        name = self._bound(validations, binding, rules or [rule("configmaps")], spec)
        sentinel = self._bound([{"expression": "false"}], None, [rule("secrets")], {})
        self._await_refusal(sentinel)
        return name

    def remove(self):
        for path in self._paths:
            self._api.delete(path)

    def _bound(self, validations, binding, rules, spec):
        spec |= {"validations": validations}
        spec |= {"matchConstraints": self._selectors | {"resourceRules": rules}}
        name = self.create("validatingadmissionpolicies", {"spec": spec})
        binding = {"policyName": name, "validationActions": ["Deny"]} | (binding or {})
        self.create("validatingadmissionpolicybindings", {"spec": binding})
        return name

    def _await_refusal(self, words):
        path = f"/api/v1/namespaces/{self._namespace}/secrets"
        secret = named("sentinel", labels=MARK)
        eventually(
            lambda: words in self._api.post(path, secret, dryRun="All").body.get("message", "")
        )
