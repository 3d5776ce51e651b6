"""ImageLocality: prefers nodes that already have a pod's images.

A pod with an image of 800 MB starts sooner where that need not be pulled. A node scores by the
bytes of the pod's images that its `status.images` lists.

That alone would send every replica to the first node that pulled the image. So an image's size is
multiplied by the share of nodes that have it: on one node of a hundred, it counts for 8 MB.

Upstream: `ImageLocality`, in pkg/scheduler/framework/plugins/imagelocality.
Differs: the scores for one list of images are kept until a node changes.
"""

from functools import partial

import numpy as np

from kubeling.scheduler.framework import MAX_SCORE, Plugin, PodInfo
from kubeling.scheduler.table.columns import Column, Rows

_NEGLIGIBLE_BYTES = 23 * 2**20
_MOST_BYTES_A_CONTAINER = 1000 * 2**20


class ImageLocality(Plugin):
    def score(self, pod: PodInfo, rows: Rows) -> Column | None:
        if not self.nodes.images:
            return None
        containers = (*pod.spec.get("initContainers", ()), *pod.spec["containers"])
        images = tuple(_with_tag(container.get("image", "")) for container in containers)
        if not any(image in self.nodes.images for image in images):
            return None
        return self.nodes.derive(("images", images), partial(self._scores, images))[rows]

    def _scores(self, images: tuple[str, ...]) -> Column:
        total = np.zeros(len(self.nodes), np.int64)
        for image in images:
            if sizes := self.nodes.images.get(image):
                share = len(sizes) / self.nodes.count
                total[list(sizes)] += [min(int(size * share), 2**50) for size in sizes.values()]
        least, most = _NEGLIGIBLE_BYTES, _MOST_BYTES_A_CONTAINER * len(images)
        scores: Column = MAX_SCORE * (total.clip(least, most) - least) // (most - least)
        return scores


def _with_tag(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
