"""Sizes the target of each HorizontalPodAutoscaler by its metrics.

Four pods use 90% of the CPU that they request, and the target is 60%. Then 4 * 90 / 60 = 6 pods are
wanted, and the controller writes that to the target's `scale` subresource. It knows nothing else of
the target, so it can scale any kind that has one. Of several metrics, the one that asks for the
most replicas wins.

The rest is there because this is a feedback loop with late and missing readings, which would swing
if left alone. A deviation of up to 10% is ignored. A pod without a reading is taken to speak
against the change. And by default a scale-down goes only to the highest number that was wanted in
the last five minutes.

Read in this order:

1. `controller.py`: one turn, every 15 seconds.
2. `observer.py` and `readings.py`: fetching the scale and the metrics.
3. `sources.py` and `replicas.py`: from one metric to a number of replicas.
4. `decision.py` and `behavior.py`: from those numbers to the one that is written.

Upstream: `HorizontalController`, in pkg/controller/podautoscaler.
Differs: an autoscaler also acts as soon as it is created or edited. The period, the tolerance and
the default window cannot be changed.
"""
