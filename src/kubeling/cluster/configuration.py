"""The file of `--config`: YAML documents, each read by its `kind`."""

from pathlib import Path

from kubeling.cluster.manifests import read_manifest
from kubeling.model.errors import BadRequest
from kubeling.model.setup_error import SetupError


def check_configuration(path: Path) -> None:
    """No kind has a meaning so far, and a setting must never be ignored in silence."""
    try:
        documents = read_manifest(path)
    except BadRequest as error:
        raise SetupError(f"{error}; correct it, or leave out --config") from None
    for obj, origin in documents:
        raise SetupError(
            f"{origin} is a {obj['kind']}, which this Kubeling does not read; remove it"
        )
