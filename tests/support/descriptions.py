"""The oldest `lightkube-models` that is allowed has no texts. Kubeling then serves none."""

from importlib.metadata import version

import pytest
from packaging.version import Version

needs_texts = pytest.mark.skipif(
    Version(version("lightkube-models")) < Version("1.34"),
    reason="this lightkube-models lacks the texts of Kubernetes 1.34",
)
