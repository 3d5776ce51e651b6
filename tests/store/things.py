from kubeling.machinery.objects import key_of, revision_of
from kubeling.store import Write


def write(name, expected=0, uid="u", **fields):
    return Write("things", ("", name), {"metadata": {"name": name, "uid": uid}, **fields}, expected)


def deletion(obj):
    return Write("things", key_of(obj), obj, revision_of(obj), deletes=True)


def things(store):
    return store.cache.table("things")
