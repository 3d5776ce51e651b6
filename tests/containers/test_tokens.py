import json

import pytest

from tests.containers.conftest import isolated_service, start_with_image
from tests.support.shells import output_of

pytestmark = pytest.mark.containers

# The API gives no token for less than ten minutes.
HURRIED = "from kubeling.kubelet.volumes import projected; projected._LONGEST_TOKEN_USE = 1"
AWAITS_ANOTHER = """
cd /var/run/secrets/kubernetes.io/serviceaccount; first=$(cat token)
while [ "$(cat token)" = "$first" ]; do sleep 0.1; done; echo $first $(cat token)
"""


def test_a_running_container_gets_a_new_token(tmp_path):
    with isolated_service(tmp_path / "state") as node:
        node.alter(HURRIED)
        start_with_image(node)
        first, second = output_of(node, "client", AWAITS_ANOTHER).split()
        review = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview"}
        asked = json.dumps(review | {"spec": {"token": second}})
        answer = node.kubectl("create", "--filename=-", "--output=json", stdin=asked).stdout
    assert first != second
    assert json.loads(answer)["status"]["authenticated"]
