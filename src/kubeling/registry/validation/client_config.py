"""The rules for a WebhookClientConfig, which admission and conversion webhooks share.

Upstream: ValidateWebhookURL and ValidateWebhookService, in
staging/src/k8s.io/apiserver/pkg/util/webhook/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.urls import parse_url
from kubeling.registry.validation.checks import Field

_FORM = "; desired format: https://host[/path]"


def check_client_config(config: Field) -> None:
    url, service = config["url"], config["service"]
    if (url.value is None) == (service.value is None):
        config.missing("exactly one of url or service is required")
    elif service:
        _check_service(service)
    else:
        _check_url(url)


def _check_url(url: Field) -> None:
    try:
        parts = parse_url(url.value)
    except ValueError as error:
        url.missing(f"url must be a valid URL: {error}{_FORM}")
        return
    for wrong, part, complaint in (
        (parts.scheme != "https", parts.scheme, f"'https' is the only allowed URL scheme{_FORM}"),
        (not parts.host, parts.host, f"host must be specified{_FORM}"),
        (parts.user is not None, parts.user, "user information is not permitted in the URL"),
        (parts.fragment, parts.fragment, "fragments are not permitted in the URL"),
        (parts.query, parts.query, "query parameters are not permitted in the URL"),
    ):
        if wrong:
            url.holding(part).invalid(complaint)


def _check_service(service: Field) -> None:
    # Kubernetes reports each of these two under the other's path.
    service["namespace"].holding(service["name"].value).required()
    service["name"].holding(service["namespace"].value).required()
    service["port"].between(1, 65535, "port is not valid: must be between 1 and 65535, inclusive")
    if not (path := service["path"]) or path.value == "/":
        return
    if not path.value.startswith("/"):
        path.invalid("must start with a '/'")
    for index, segment in enumerate(path.value[1:].removesuffix("/").split("/")):
        if not segment:
            path.invalid(f"segment[{index}] may not be empty")
        for complaint in names.dns_subdomain(segment) if segment else ():
            path.invalid(f"segment[{index}]: {complaint}")
