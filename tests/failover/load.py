"""Clients that write, read and watch through several API servers, and record what they see."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle
from random import Random

from urllib3.exceptions import HTTPError

from tests.failover.history import History, Operation, State
from tests.support.objects import config_map
from tests.support.waiting import eventually

MAPS = "/api/v1/namespaces/default/configmaps"
NAMES = [f"set-{number}" for number in range(8)]
SELECTED = {"labelSelector": "load"}
PAUSE_SECONDS = 0.02


class Load(contextlib.AbstractContextManager):
    def __init__(self, apis, seed=0):
        self.history, self._apis, self._seed = History(), apis, seed
        self._ending, self._pool = threading.Event(), ThreadPoolExecutor(3 * len(apis))

    def __enter__(self):
        for name in NAMES:
            obj = config_map(name) | {"metadata": {"name": name, "labels": {"load": ""}}}
            eventually(lambda obj=obj: self._create(obj))
        self._work = [self._pool.submit(self._use, api, n) for n, api in enumerate(2 * self._apis)]
        self._work += [self._pool.submit(self._watch, n) for n in range(len(self._apis))]
        return self

    def __exit__(self, error, *_):
        self._ending.set()
        self._pool.shutdown()
        for work in self._work:
            work.result()
        if not error:
            listed = eventually(lambda: self._list(self._apis[0]))[0]
            self.history.final = {state.name: state for state in listed}

    def wait_for_writes(self, wanted=20, seconds=60):
        """Counts only those that begin from now on."""
        now, operations = time.monotonic(), self.history.operations
        start = len(operations)

        def written():
            return sum(bool(o.adds and o.result and o.began > now) for o in operations[start:])

        eventually(lambda: written() >= wanted, seconds)

    def _use(self, api, client):
        random, known = Random(f"{self._seed}/{client}"), {}
        for number in count():
            if self._ending.wait(PAUSE_SECONDS):
                return
            name, draw = random.choice(NAMES), random.random()
            adds = f"c{client}-{number}" if draw < 0.5 else None
            done = _attempt(api, name, adds, known.get(name) if draw < 0.2 else None)
            self.history.operations.append(done)
            known[name] = done.result

    def _watch(self, first):
        """Resumes on the next server each time, and lists again only when all say that it must."""
        revision, refusals = None, 0
        for api in cycle(self._apis[first:] + self._apis[:first]):
            if self._ending.wait(PAUSE_SECONDS):
                return
            if revision is None or refusals >= len(self._apis):
                if not (found := self._list(api)):
                    continue
                (listed, revision), events, refusals = found, [], 0
                self.history.watches.append((listed, events))
            query = SELECTED | {"resourceVersion": revision, "timeoutSeconds": 1}
            broken = contextlib.suppress(HTTPError, AssertionError, ValueError)
            with broken, api.watch(MAPS, **query) as stream:
                for event in stream:
                    if event["type"] == "ERROR":
                        refusals += event["object"]["code"] == 410
                        break
                    events.append(State.of(event["object"]))
                    revision, refusals = events[-1].revision, 0

    def _create(self, obj):
        with contextlib.suppress(HTTPError):
            return self._apis[0].post(MAPS, obj).code in (201, 409)

    def _list(self, api):
        with contextlib.suppress(HTTPError, AssertionError):
            body = api.get(MAPS, **SELECTED).ok()
            return [*map(State.of, body["items"])], body["metadata"]["resourceVersion"]


def _attempt(api, name, adds, after):
    patch = {"data": {adds: ""}, "metadata": {"resourceVersion": after and str(after.revision)}}
    began, reply = time.monotonic(), None
    with contextlib.suppress(HTTPError):
        reply = api.patch(f"{MAPS}/{name}", patch) if adds else api.get(f"{MAPS}/{name}")
    code = reply.code if reply else 503
    assert code in (200, 409, 503), reply.text
    result = State.of(reply.body) if code == 200 else None
    return Operation(began, time.monotonic(), result, adds, after, refused=code == 409)
