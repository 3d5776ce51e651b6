import weakref

from kubeling.machinery.sharing import note_input, once_per_value


class Body(dict):
    pass


def test_caches_let_go_of_their_values_after_much_large_input():
    cached, body = once_per_value(len), Body()
    cached(body)
    kept = weakref.ref(body)
    del body
    for _ in range(10_000):
        note_input(1000)
    assert kept() is not None
    for _ in range(2):
        note_input(3 * 2**20)
    assert kept() is None
