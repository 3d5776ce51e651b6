"""A patch is an edit of the latest state, which then takes the write path like any other body.

If another write wins the race, the patch is applied again to the new state. So a patch meets a
conflict only if it names a `resourceVersion` itself. The formats are in `machinery/patch`.

Upstream: PatchResource, in staging/src/k8s.io/apiserver/pkg/endpoints/handlers/patch.go.
"""

from typing import Any

from kubeling.machinery import errors, field_errors
from kubeling.machinery.encoding.json_text import MAX_VALUES, check_depth, count_values
from kubeling.machinery.objects import Object
from kubeling.machinery.patch import MalformedPatch, PatchFailed, PatchType, UnmergeablePatch
from kubeling.machinery.patch.merge import merge_patch
from kubeling.machinery.patch.operations import MAX_OPERATIONS, json_patch
from kubeling.machinery.patch.strategic import strategic_patch
from kubeling.machinery.resources import Resource
from kubeling.machinery.schema.scalars import with_whole_numbers
from kubeling.registry.rest.applying import apply
from kubeling.registry.rest.bodies import UndecodableBody, read_body
from kubeling.registry.rest.kind import Kind, Request
from kubeling.registry.rest.registry import Registry
from kubeling.registry.rest.writing import rewrite


def patch_types(kind: Kind) -> list[PatchType]:
    """A strategic merge patch needs the merge keys that only built-in kinds have."""
    return [each for each in PatchType if kind.built_in or each is not PatchType.STRATEGIC]


async def patch(registry: Registry, request: Request, patch_type: PatchType, body: Any) -> Object:
    """Returns the patched object. An apply is forced, as a controller's always is."""
    if patch_type is PatchType.APPLY:
        return (await apply(registry, request, body, force=True))[0]
    if patch_type is PatchType.JSON and isinstance(body, list) and len(body) > MAX_OPERATIONS:
        raise errors.RequestEntityTooLarge(
            "Request entity too large: The allowed maximum operations in a JSON patch is "
            f"{MAX_OPERATIONS}, got {len(body)}"
        )

    def edit(kind: Kind, current: Object) -> Object:
        try:
            return read_body(request, kind, _patched(kind, current, patch_type, body), current)
        except UndecodableBody as error:
            problem = field_errors.invalid("patch", "", error.why)
            raise errors.invalid(Resource("", "", ""), "", [problem]) from None

    return await rewrite(registry, request, edit)


def too_many_values() -> errors.ApiError:
    return errors.RequestEntityTooLarge(f"Request entity too large: limit is {MAX_VALUES} values")


def _patched(kind: Kind, obj: Object, patch_type: PatchType, body: Any) -> Any:
    try:
        if patch_type is PatchType.JSON:
            result = json_patch(obj, body)
            check_depth(result)  # each operation can nest the document deeper
            if any(each.get("op") == "copy" for each in body) and count_values(result) > MAX_VALUES:
                raise too_many_values()
            return result
        if not isinstance(body, dict):
            raise MalformedPatch("a merge patch must be an object")
        if patch_type is PatchType.MERGE:
            return merge_patch(obj, body)
        return with_whole_numbers(strategic_patch(kind.schema, obj, body), obj)
    except UnmergeablePatch as error:
        raise errors.ApiError(str(error)) from None
    except PatchFailed as error:
        message = f"the server rejected our request due to an error in our request: {error}"
        raise errors.Invalid(message, {}) from None
    except (ValueError, RecursionError) as error:
        raise errors.BadRequest(f"error decoding patch: {error}") from None
