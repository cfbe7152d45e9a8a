import re
from pathlib import Path

from tests.daemon.logs import OOM, append, nan, steps

MIB = 1 << 20


def test_a_huge_line_is_cut_and_counted_in_bounded_memory_and_starves_no_other_log(daemon):
    daemon.start_and_scan()
    with (daemon.folder / "huge").open("wb") as file:
        file.writelines([b"no newline here " * (MIB // 16)] * 300)
        file.write(f"\n{OOM}".encode())
    (daemon.folder / "huge").rename(daemon.logs / "huge.out")
    append(daemon.logs / "small.out", steps(1, 30) + nan(31))
    assert daemon.alert("crash")["line"] == 2
    assert [alert["run"] for alert in daemon.alerts] == ["small", "huge"]
    peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{daemon.process.pid}/status").read_text())
    assert int(peak_kib[1]) < 200 * 1024
    daemon.until(lambda: any(run["cut_lines"] == 1 for run in daemon.runs()))
    (daemon.logs / "huge.out").unlink()


def test_hostile_names_and_text_reach_no_terminal_and_tokens_no_file(daemon):
    token = "hf_" + "A1b2" * 9
    daemon.configure(sinks={"terminal": {"type": "console"}})
    daemon.start_and_scan()
    append(daemon.logs / "a\x1b]0;owned\x07\udcff.out", steps(1, 30) + OOM.replace("Tried", f"\x1b[2J {token} Tried"))
    daemon.alert("crash")
    daemon.until(lambda: "Critical" in daemon.said and daemon.runs())
    shown = daemon.said + daemon.command("status").stdout + daemon.command("history", daemon.alerts[0]["id"]).stdout
    assert ("\x1b" in shown, "\x07" in shown, token in shown + str(daemon.alerts)) == (False, False, False)
