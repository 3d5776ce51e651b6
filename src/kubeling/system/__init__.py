"""What differs between Linux, macOS and Windows, so that the packages above need not know.

A simulated cluster asks little of its system: private files, a lock, a way to be told to stop, a
place in the background, and child processes that end with it. Windows has each of these, but under
another name and with other rules. Each module here does one of them, with both ways side by side.

Start with `files` and `locks`, then `signals` and `background`. `process_groups`, `tcp_ports` and
`socket_calls` are for local commands, and `shell` writes the lines that a user is to paste. Real
containers need Linux, so their code calls it directly, and must only take care to be importable
elsewhere. What differs between Linux machines is here too: `sudo` with `user_folders`, `systemd`,
`user_namespace` and `linux_calls`.

Upstream: the files named `*_unix.go` and `*_windows.go`, as in pkg/util/filesystem.
Differs: they are in one package, not beside their callers.
"""
