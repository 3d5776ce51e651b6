"""Keeps the pod in which Kubeling itself may run, as in CI, away from the programs that it starts.

Most clients look for a ServiceAccount's token at a fixed path before they look at `KUBECONFIG`.
In such a pod they would find the token and the authority of the outer, real cluster. So a program
is started where that folder is empty, in a mount namespace of its own. If the pod may make none,
the program at least lacks the variables without which clients do not use those files.
"""

from collections.abc import Mapping, Sequence

from kubeling.runtime.process.launching import (
    SERVICE_ACCOUNT_FOLDER,
    can_cover_account_folder,
    launched,
)

_API_LINKS = ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "KUBERNETES_PORT")


def without_api_links(environment: Mapping[str, str]) -> dict[str, str]:
    """Less the variables by which a kubelet tells a pod where its API server is."""
    return {name: value for name, value in environment.items() if not name.startswith(_API_LINKS)}


def apart_from_outer_pod(
    command: Sequence[str], environment: Mapping[str, str]
) -> tuple[Sequence[str], Mapping[str, str]]:
    """The command and the environment to run in their place. Outside a pod, they are the same."""
    if not SERVICE_ACCOUNT_FOLDER.is_dir():
        return command, environment
    if can_cover_account_folder():
        return launched(command, account_files={}), environment
    return command, without_api_links(environment)
