import asyncio

from kubeling.apiserver.fairness.turns import UNITS_PER_PASS, Turns


def passes_of(requests):
    """Starts (level, flow, units) all at once. Gives the flows that each pass served."""

    async def run():
        turns, passes = Turns(), [[]]

        async def request(level, flow, units):
            await turns.take(level, flow, units)
            passes[-1].append(flow)

        served = asyncio.gather(*(request(*each) for each in requests))
        while not served.done():
            await asyncio.sleep(0)
            passes.append([])
        return list(filter(None, passes))

    return asyncio.run(run())


def test_a_pass_begins_only_a_few_and_nobody_stands_behind_a_hot_loop():
    hot = [("workload-low", "hot", 1)] * 200
    passes = passes_of([*hot, ("workload-low", "neighbour", 1), ("node-high", "node", 1)])
    assert max(map(len, passes)) == UNITS_PER_PASS
    assert {"neighbour", "node"} <= set(passes[1])
    assert sum(map(len, passes)) == 202


def test_many_flows_of_one_level_do_not_crowd_out_another_level():
    crowd = [("workload-low", number, 1) for number in range(200)]
    assert "node" in passes_of([*crowd, ("node-high", "node", 1)])[1]


def test_large_requests_get_a_pass_each():
    assert passes_of([("workload-low", "lists", 100)] * 3) == [["lists"]] * 3
