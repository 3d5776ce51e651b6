"""How a write reads in a transcript."""

from kubeling.machinery.objects import is_terminating, name_of


class Write:
    """A write, put into words only if somebody reads the transcript."""

    def __init__(self, old, new):
        self._old, self._new = old, new

    def __str__(self):
        old, new = self._old, self._new
        title = f"{(new or old)['kind']} {name_of(new or old)}"
        if not (old and new):
            return f"creates {title}" if new else f"removes {title}"
        verb = "deletes" if is_terminating(new) and not is_terminating(old) else "updates"
        return f"{verb} {title} {dict(_differences(old, new))}"


def _differences(old, new):
    for field in sorted({*old, *new} - {"resourceVersion", "managedFields", "template"}):
        before, after = old.get(field), new.get(field)
        if field in ("metadata", "spec", "status"):
            yield from _differences(before or {}, after or {})
        elif field == "conditions" and before != after:
            yield (
                field,
                [f"{c['type']}={c['status']}" for c in after or () if c not in (before or ())],
            )
        elif before != after and "ontainerStatuses" not in field:
            yield field, after
