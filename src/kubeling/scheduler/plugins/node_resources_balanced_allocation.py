"""NodeResourcesBalancedAllocation: prefers nodes whose resources will be used in equal shares.

A node with all of its CPU taken and most of its memory free can run nothing more, so that memory is
wasted. The score falls with the standard deviation of the shares in use, with the pod counted in:
50% and 50% give 100, and 100% and 0% give 50.

A pod that requests nothing changes no balance, so all such pods would go to the same node. They are
not scored.

Upstream: `BalancedAllocation`, in pkg/scheduler/framework/plugins/noderesources.
Differs: a node's score is kept for pods with the same requests, until its row changes.
"""

from kubeling.scheduler.framework import MAX_SCORE, PodInfo
from kubeling.scheduler.plugins.shared.scorer import Numbers, ResourceScorer, Usage, at_least_one
from kubeling.scheduler.table.columns import Column, Rows


class NodeResourcesBalancedAllocation(ResourceScorer):
    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        wanted = pod.shape.requests
        if not any(wanted.get(resource.name) for resource in self.args.scored):
            return None
        return self._tracked(wanted, rows)

    def _formula(self, usage: Usage) -> Numbers:
        shares = [(used / at_least_one(capacity), capacity > 0) for _, used, capacity in usage]
        count = total = gap = squares = 0
        for share, offered in shares:
            count, total = count + offered, total + share
            gap = share + gap * (1 - 2 * offered)  # of two offered shares, their difference
        for share, offered in shares:
            distance = share - total / at_least_one(count)
            squares = squares + distance * distance * offered
        # Of two shares, the standard deviation is half their gap. Kubernetes rounds it that way.
        general = (squares / at_least_one(count)) ** 0.5
        deviation = abs(gap) / 2 * (count == 2) + general * (count != 2)
        return (1 - deviation) * MAX_SCORE
