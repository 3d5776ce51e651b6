"""ResourceQuotas that are known to be in force.

Kubernetes admits against a cache of the quotas. An object that comes before the cache has a quota's
first status is neither refused nor charged, and is not counted for five minutes. So each quota also
forbids pod templates, and is in force once one is refused.
"""

from tests.support.objects import container, named
from tests.support.waiting import eventually

SENTINEL = "count/podtemplates"


def quota(hard, name="limits", **spec):
    kind = {"apiVersion": "v1", "kind": "ResourceQuota"}
    return kind | named(name) | {"spec": {"hard": hard} | spec}


def impose(api, core, hard):
    """Creates the quota `limits`, or changes it. A change may take hold a moment later."""
    body = quota(hard | {SENTINEL: "0"})
    path = f"{core}/resourcequotas/limits"
    api.patch(path, body, "apply", fieldManager="test").ok()
    eventually(lambda: api.get(path).ok()["status"].get("hard") == body["spec"]["hard"])
    template = named("sentinel") | {"template": {"spec": {"containers": [container()]}}}
    eventually(lambda: "exceeded" in api.post(f"{core}/podtemplates", template, dryRun="All").text)


def used(api, core):
    amounts = api.get(f"{core}/resourcequotas/limits").ok()["status"]["used"]
    return {name: amount for name, amount in amounts.items() if name != SENTINEL}
