"""The probes and hooks that run a command in a container. Exit code 0 is a pass.

Upstream: pkg/probe/exec.
"""

import math

from kubeling.machinery.times import go_duration
from kubeling.runtime.containerd.cri import LONGEST_WAIT, WAIT_SECONDS, Cri
from kubeling.runtime.network_checks import LONGEST_OUTPUT
from kubeling.runtime.protocol import Check, CheckResult, RuntimeFailure
from kubeling.transport.rpc import RpcError


async def check_by_command(cri: Cri, check: Check) -> CheckResult:
    command = check.handler["exec"].get("command", [])
    seconds = math.ceil(min(check.timeout, LONGEST_WAIT))
    fields = {"container_id": check.container.id, "cmd": command, "timeout": seconds}
    try:
        done = await cri.call("ExecSync", seconds + WAIT_SECONDS, **fields)
    except RpcError as error:
        if error.code == "DEADLINE_EXCEEDED":
            why = f'"{" ".join(command)}" timed out after {go_duration(seconds)}'
            return CheckResult(False, f"command timed out: {why}")
        raise RuntimeFailure("ProbeError", str(error)) from None
    output = (done.stdout + done.stderr)[:LONGEST_OUTPUT].decode(errors="replace")
    return CheckResult(False, output) if done.exit_code else CheckResult(True)
