"""The `kubeling` command: flags, help texts and output, with no logic of its own.

Most of a command's time goes on imports, and `kubeling status` should not pay for a scheduler. So
`main` imports only the module of the command that is run, and each command imports what does its
work inside its function. A `SetupError` from below is printed as one sentence, with no traceback.

Read `main` first, then `up` and `detaching`. `shared` has the flags that several commands take,
and `state_choice` says which cluster a command means, with and without sudo.

Upstream: the commands of kubeadm, in cmd/kubeadm/app/cmd.
Differs: `up` and `join` keep running, since they are the cluster and the node themselves.
"""

import os
import sys

if "SUDO_UID" in os.environ:  # or root would leave its `__pycache__` in the user's environment
    sys.dont_write_bytecode = True
