"""A home on a file system without locks, made by a preloaded library that fails every call for one."""

import errno
import os
import shutil
import subprocess

import pytest

from tests.daemon.logs import OOM, append

NO_LOCKS = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>

#define WRAP(name) \\
    int name(int descriptor, int command, ...) { \\
        va_list rest; \\
        va_start(rest, command); \\
        void *argument = va_arg(rest, void *); \\
        va_end(rest); \\
        if (command == F_GETLK || command == F_SETLK || command == F_SETLKW) { errno = FAILURE; return -1; } \\
        return ((int (*)(int, int, ...))dlsym(RTLD_NEXT, #name))(descriptor, command, argument); \\
    }
WRAP(fcntl)
WRAP(fcntl64)
int flock(int descriptor, int operation) { errno = FAILURE; return -1; }
"""
COMPILER, COMPILER_PATH = shutil.which("cc"), os.environ["PATH"]


@pytest.mark.skipif(not COMPILER, reason="needs a C compiler")
@pytest.mark.parametrize("failure", [errno.ENOLCK, errno.ENOSYS], ids=errno.errorcode.get)
def test_the_daemon_and_its_commands_work_where_nothing_can_be_locked(daemon, tmp_path, monkeypatch, failure):
    library = tmp_path / "no_locks.so"
    compile_it = [COMPILER, "-shared", "-fPIC", f"-DFAILURE={failure}", "-x", "c", "-", "-o", library, "-ldl"]
    subprocess.run(compile_it, input=NO_LOCKS, text=True, env={"PATH": COMPILER_PATH}, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    daemon.start_and_scan()
    append(daemon.logs / "a.out", OOM)
    assert daemon.alert("crash")["id"] in daemon.command("history").stdout
    assert "already running" in daemon.command("run").stderr
    assert daemon.stop() == 0
    assert [alert["rule"] for alert in daemon.alerts] == ["crash"]
