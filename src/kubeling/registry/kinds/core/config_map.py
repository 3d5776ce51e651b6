"""ConfigMap: up to 1 MiB of settings by key, for a pod to read as files or variables.

A key may become a file's name, which limits its characters. Once `immutable` is set, neither it nor
the data can change. Secret shares these rules.

Upstream: pkg/registry/core/configmap/strategy.go; pkg/apis/core/validation/validation.go.
"""

from kubeling.machinery import names
from kubeling.machinery.resources import CONFIG_MAPS
from kubeling.registry.rest.columns import AGE, NAME, Column, count_of
from kubeling.registry.rest.kind import Kind
from kubeling.registry.validation.checks import Field

MAX_DATA_BYTES = 1024 * 1024


def decoded_size(base64_text: str | None) -> int:
    return len((base64_text or "").rstrip("=")) * 3 // 4


def check_keys(data: Field) -> None:
    for key, entry in data.entries():
        entry.holding(key).must_match(names.config_key)


def check_frozen(root: Field, *fields: str) -> None:
    """Refuses a change to these fields if the stored object is marked `immutable`."""
    if root["immutable"].old:
        for name in ("immutable", *fields):
            if root[name].changed:
                root[name].forbidden("field is immutable when `immutable` is set")


def _validate(config_map: Field) -> None:
    text, binary = config_map["data"], config_map["binaryData"]
    check_keys(text)
    check_keys(binary)
    for key, entry in text.entries():
        if key in (binary.value or ()):
            entry.holding(key).invalid("duplicate of key present in binaryData")
    size = sum(len(entry.value.encode()) for _, entry in text.entries())
    if size + sum(decoded_size(entry.value) for _, entry in binary.entries()) > MAX_DATA_BYTES:
        config_map.key("").too_long(MAX_DATA_BYTES)
    check_frozen(config_map, "data", "binaryData")


CONFIG_MAP = Kind(
    CONFIG_MAPS,
    short_names=("cm",),
    validate=_validate,
    columns=[NAME, Column("Data", count_of("data", "binaryData")), AGE],
)
