"""What must hold after every write, whatever has gone wrong before."""

from collections import Counter

from kubeling.machinery import resources as r
from kubeling.machinery.objects import (
    annotations_of,
    controller_of,
    count_at,
    dig,
    finalizers_of,
    is_terminating,
    name_of,
    owners_of,
    uid_of,
)
from kubeling.rules.pods import node_of
from tests.simulation.reading import (
    TRACKING,
    app_of,
    children_of,
    has_ended,
    is_live,
    job_has_ended,
    must_stay,
)
from tests.simulation.world import actor

OUTCOMES = ("succeeded", "failed")
_INDEX = "batch.kubernetes.io/job-completion-index"


class Invariant:
    def __init__(self, world):
        self.world, self.require = world, world.require

    def renew(self):
        """Called at moments when every cache is current."""

    def on_change(self, resource, old, new):
        """Hands a change to the method that is named for its resource, if there is one."""
        if check := getattr(self, f"on_{resource.plural}", None):
            check(old, new)


class OnePodPerOrdinal(Invariant):
    def __init__(self, world):
        super().__init__(world)
        self._last = {}

    def on_pods(self, old, new):
        if new is None:
            self._last[name_of(old)] = old
        elif old is None and (last := self._last.get(name_of(new))):
            self.require(not self.world.is_running(last), f"two pods live as {name_of(new)}")


class NoNodeOverfilled(Invariant):
    def on_pods(self, old, new):
        if old and new and app_of(new) == "large" and node_of(new) != node_of(old):
            pods = self.world.objects(r.PODS).values()
            there = [p for p in pods if app_of(p) == "large" and node_of(p) == node_of(new)]
            self.require(sum(not has_ended(p) for p in there) == 1, f"{node_of(new)} is overfilled")


class OwnersProtect(Invariant):
    """The garbage collector deletes only what has lost all its owners."""

    def __init__(self, world):
        super().__init__(world)
        self._living = set(map(uid_of, world.objects(r.NODES).values()))
        self._may_lose_data = False

    def on_change(self, resource, old, new):
        if new and not (is_terminating(new) and "foregroundDeletion" in finalizers_of(new)):
            self._living.add(uid_of(new))
        else:
            self._living.discard(uid_of(new or old))
        policy = dig(new, "spec", "persistentVolumeClaimRetentionPolicy") or {}
        self._may_lose_data |= "Delete" in policy.values()
        if not old or is_terminating(old) or (new and not is_terminating(new)):
            return
        if resource == r.PERSISTENT_VOLUME_CLAIMS:
            self.require(self._may_lose_data, f"the claim {name_of(old)} was not retained")
        if actor.get() == "garbage-collector-controller":
            owners = {owner["uid"] for owner in owners_of(old)}
            complaint = f"{resource.kind} {name_of(old)} is deleted, though no owner let it go"
            self.require(owners and owners.isdisjoint(self._living), complaint)


class BystandersStay(Invariant):
    """What a restore brings, and Kubernetes would leave alone, is neither adopted nor deleted."""

    def __init__(self, world):
        super().__init__(world)
        self._restarts_at_arrival = {}

    def on_change(self, resource, old, new):
        if not must_stay(obj := new or old):
            return
        if old is None:
            self._restarts_at_arrival[uid_of(obj)] = self.world.starts
        elif new is None or is_terminating(new):
            # Kubernetes too clears away Endpoints without a Service as its control plane starts.
            restarted = self._restarts_at_arrival[uid_of(obj)] != self.world.starts
            excused = resource == r.ENDPOINTS and restarted
            self.require(excused, f"the restored {resource.kind} {name_of(obj)} is deleted")
        else:
            adopted = controller_of(new) and not controller_of(old)
            self.require(not adopted, f"the restored {resource.kind} {name_of(obj)} is adopted")


class JobsCountExactly(Invariant):
    """A pod that ends is listed once, before its finalizer goes. The counts add up the lists."""

    def __init__(self, world):
        super().__init__(world)
        self._listed = {}
        """The Job and the outcome, by the uid of the pod."""
        self._succeeded = set()

    def on_jobs(self, old, new):
        if not (old and new):
            return
        for outcome in OUTCOMES:
            for uid in sorted(_uncounted(new, outcome) - _uncounted(old, outcome)):
                self.require(uid not in self._listed, f"{name_of(new)} counts a pod twice")
                truthful = outcome == "failed" or uid in self._succeeded
                self.require(truthful, f"{name_of(new)} counts a success that there never was")
                self._listed[uid] = uid_of(new), outcome
        listed = Counter(self._listed.values())
        for outcome in OUTCOMES[_is_indexed(new) :]:
            total = count_at(new, "status", outcome) + len(_uncounted(new, outcome))
            complaint = f"{name_of(new)} has {total} {outcome}, not {listed[uid_of(new), outcome]}"
            self.require(total == listed[uid_of(new), outcome], complaint)

    def on_pods(self, old, new):
        pod = new or old
        if pod["status"]["phase"] == "Succeeded":
            self._succeeded.add(uid_of(pod))
        job = self._job_of(pod)
        if job is None or is_terminating(job) or job_has_ended(job):
            return
        if old is None:
            self._check_new_pod(job, new)
        elif TRACKING in finalizers_of(old) and not (new and TRACKING in finalizers_of(new)):
            counted = uid_of(old) in self._listed or _index_of(old) in _completed_indexes(job)
            self.require(counted or is_live(old), f"{name_of(job)} never counts {name_of(old)}")

    def _check_new_pod(self, job, pod):
        live = list(filter(is_live, children_of(self.world, r.PODS, job)))
        done = count_at(job, "status", "succeeded") + len(_uncounted(job, "succeeded"))
        room = job["spec"]["completions"] - done
        self.require(len(live) <= room, f"{name_of(job)} runs more pods than it has work for")
        twins = sum(_index_of(each) == _index_of(pod) for each in live)
        self.require(twins == 1 or not _is_indexed(job), f"{name_of(job)} runs an index twice")

    def _job_of(self, pod):
        owner = controller_of(pod)
        job = owner and self.world.objects(r.JOBS).get(owner["name"])
        return job if job and uid_of(job) == owner["uid"] else None


class CronJobsKeepTheirPolicy(Invariant):
    def __init__(self, world):
        super().__init__(world)
        self._started = set()

    def on_jobs(self, old, new):
        if old or not (owner := controller_of(new)):
            return
        run = owner["uid"], name_of(new)
        self.require(run not in self._started, f"{name_of(new)} is started a second time")
        self._started.add(run)
        cron_job = self.world.objects(r.CRON_JOBS).get(owner["name"])
        if cron_job and cron_job["spec"]["concurrencyPolicy"] == "Forbid":
            running = sum(not job_has_ended(j) for j in children_of(self.world, r.JOBS, cron_job))
            self.require(running <= 1, f"{name_of(new)} starts beside another, which is forbidden")


def _is_indexed(job):
    return job["spec"]["completionMode"] == "Indexed"


def _index_of(pod):
    return int(annotations_of(pod).get(_INDEX, -1))


def _uncounted(job, outcome):
    return set(dig(job, "status", "uncountedTerminatedPods", outcome) or ())


def _completed_indexes(job):
    spans = (
        each.split("-") for each in job["status"].get("completedIndexes", "").split(",") if each
    )
    return {index for ends in spans for index in range(int(ends[0]), int(ends[-1]) + 1)}
