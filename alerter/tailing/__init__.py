"""Follows log files and reports each byte once. Polling finds every change; file system events only make it sooner.

tailer      the daemon's interface: passes work to the threads, and does no I/O itself
reader      the thread of one root, woken early by `waker`
root        one turn of that thread: which logs to poll (`schedule`, `backlog`), and what cannot be read (`problems`)
finder      which logs a root should read: `discovery` walks the folders that `globs` match
follower    one poll of one log: its new bytes (`files`, `content`), and where rotated content went (`rotation`)
registry    shared by all roots: which root reads each log, and how far it has read
reports     the messages sent to the daemon
"""
