"""OpenAPI v3: a document for each version of a group, and an index that gives their hashes."""

from functools import lru_cache
from http import HTTPStatus

import msgspec

from kubeling.apiserver.openapi.descriptions import edition
from kubeling.apiserver.openapi.operations import Operation, paths_of
from kubeling.apiserver.openapi.schemas import Schemas
from kubeling.apiserver.replies import HashedDocument
from kubeling.machinery.objects import Object
from kubeling.machinery.release import Release
from kubeling.registry.rest.kind import Kind

SECURITY = {"BearerToken": {"type": "apiKey", "name": "authorization", "in": "header"}}


def info_of(release: Release) -> dict[str, str]:
    return {"title": "Kubernetes", "version": f"1.{release.minor}"}


@lru_cache(maxsize=1024)
def digest_of(release: Release, kinds: tuple[Kind, ...]) -> str:
    """The index needs every digest, but a client goes on to read only a few documents.

    So a digest is that of the document without its texts, and of which texts it would get.
    """
    bare = _encoded(release, kinds, Schemas(described=False))
    return HashedDocument.of(bare + edition().encode()).digest


@lru_cache(maxsize=8)
def document_of(release: Release, kinds: tuple[Kind, ...]) -> HashedDocument:
    body = _encoded(release, kinds, Schemas(described=True))
    return HashedDocument(body, digest_of(release, kinds))


def _encoded(release: Release, kinds: tuple[Kind, ...], schemas: Schemas) -> bytes:
    paths = paths_of(kinds, schemas, _written, _parameter)
    components = {"schemas": schemas.definitions, "securitySchemes": SECURITY}
    info = info_of(release)
    document = {"openapi": "3.0.0", "info": info, "paths": paths, "components": components}
    return msgspec.json.encode(document)


def _parameter(name: str, type_: str) -> Object:
    return {"name": name, "in": "query", "schema": {"type": type_, "uniqueItems": True}}


def _written(operation: Operation) -> Object:
    content = {media: {"schema": operation.result} for media in operation.produces}
    responses: Object = {
        str(code): {"description": HTTPStatus(code).phrase, "content": content}
        for code in operation.codes
    }
    result = operation.facts | {"responses": responses | {"401": {"description": "Unauthorized"}}}
    if operation.parameters:
        result["parameters"] = [_parameter(*each) for each in sorted(operation.parameters.items())]
    if operation.body:
        accepted = {media: {"schema": operation.body} for media in operation.consumes}
        result["requestBody"] = {"content": accepted} | operation.body_requirement
    return result
