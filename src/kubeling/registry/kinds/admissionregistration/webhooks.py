"""MutatingWebhookConfiguration and ValidatingWebhookConfiguration: whom to ask about a write.

The two have the same rules, except that a mutating webhook may ask to be called again. Each must
declare that it has no side effects on a dry run, and by default its failure refuses the write.

Upstream: pkg/registry/admissionregistration/mutatingwebhookconfiguration/strategy.go;
pkg/apis/admissionregistration/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.objects import EMPTY, Object, filled
from kubeling.machinery.resources import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Resource
from kubeling.registry.kinds.admissionregistration import matching
from kubeling.registry.rest.columns import AGE, NAME, Column, count_of
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field, Seen
from kubeling.registry.validation.client_config import check_client_config

REVIEW_VERSIONS = ("v1", "v1beta1")


def _default_webhook(webhook: Object) -> Object:
    return filled(matching.default_matching(webhook), failurePolicy="Fail", timeoutSeconds=10)


_DEFAULTS = {
    "admissionregistration.v1.ValidatingWebhook": _default_webhook,
    "admissionregistration.v1.MutatingWebhook": lambda webhook: filled(
        _default_webhook(webhook), reinvocationPolicy="Never"
    ),
    "admissionregistration.v1.RuleWithOperations": matching.default_rule,
    "admissionregistration.v1.ServiceReference": lambda service: filled(service, port=443),
}


def _validate(configuration: Field) -> None:
    seen: Seen = set()
    for webhook in configuration["webhooks"]:
        _check_name(webhook["name"].required())
        for rule in webhook["rules"]:
            matching.check_rule(rule)
        webhook["failurePolicy"].chosen_from("Fail", "Ignore")
        matching.check_matching(webhook)
        if webhook["sideEffects"].value is None:
            webhook["sideEffects"].missing("must specify one of None, NoneOnDryRun")
        webhook["sideEffects"].chosen_from("None", "NoneOnDryRun")
        timeout = webhook["timeoutSeconds"]
        timeout.between(1, 30, "the timeout value must be between 1 and 30 seconds")
        webhook["reinvocationPolicy"].chosen_from("IfNeeded", "Never")
        check_client_config(webhook["clientConfig"])
        matching.check_match_conditions(webhook["matchConditions"], EMPTY)
        _check_review_versions(webhook["admissionReviewVersions"])
        webhook["name"].unique(seen)


def _check_name(name: Field) -> None:
    if name and (complaints := names.dns_subdomain(name.value)):
        name.invalid(",".join(complaints))
    elif name and name.value.count(".") < 2:
        name.invalid("should be a domain with at least three segments separated by dots")


def _check_review_versions(versions: Field) -> None:
    known = ", ".join(REVIEW_VERSIONS)
    if not versions.value:
        versions.missing(f"must specify one of {known}")
        return
    seen = set()
    for version in versions:
        if version.value in seen:
            version.invalid("duplicate version")
        else:
            version.must_match(names.dns_1035_label)
        seen.add(version.value)
    if not any(version in REVIEW_VERSIONS for version in versions.value):
        versions.invalid(f"must include at least one of {known}")


def _configuration(resource: Resource) -> Kind:
    return Kind(
        resource,
        categories=("api-extensions",),
        defaults=_DEFAULTS,
        validate=_validate,
        generation=("webhooks",),
        updates_need_version=True,
        columns=[NAME, Column("Webhooks", count_of("webhooks"), "integer"), AGE],
    )


MUTATING, VALIDATING = _configuration(MUTATING_WEBHOOKS), _configuration(VALIDATING_WEBHOOKS)
