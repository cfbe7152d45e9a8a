import re
from datetime import datetime, timedelta
from html.parser import HTMLParser

import pytest
from click.testing import CliRunner

from alerter.cli import main


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements = []
        self.words = ""
        self.feed(re.sub(r"<style>.*</style>", "", html, flags=re.DOTALL))

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.words += data

    def values(self, attribute):
        return [attributes[attribute] for _, attributes in self.elements if attribute in attributes]


def progress(steps, *, from_s=0, loss=None):
    """A report every 10 seconds."""
    for index, step in enumerate(steps):
        when = datetime(2030, 1, 1) + timedelta(seconds=from_s + 10 * index)
        yield f"{when} step {step} | loss {loss or 2 + step * 7 % 10 / 100} | lr 3e-4\n"


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "sft.out"
    path.write_text("".join([*progress(range(1, 101)), *progress(range(101, 121), from_s=1000, loss="nan")]))
    return path


def run(*arguments):
    return CliRunner().invoke(main, ["report", *map(str, arguments)], catch_exceptions=False)


def report(*logs):
    return Page(run(*logs, "-o", "-").stdout)


def test_the_page_has_the_curves_and_the_incidents_with_their_lines(log, monkeypatch):
    monkeypatch.chdir(log.parent)
    assert run(log).exit_code == 0
    page = Page((log.parent / "report.html").read_text())
    assert "non_finite" in page.words
    assert re.search(r"101 │ .* step 101 \| loss nan", page.words)
    assert [tag for tag, _ in page.elements].count("svg") >= 2


def test_the_page_loads_nothing_and_its_links_lead_within_it(log, tmp_path):
    (tmp_path / "other.out").write_text("".join(progress(range(1, 30))))
    page = report(log, tmp_path / "other.out")
    assert not page.values("src")
    assert {"#run-1", "#run-2", "#run-1-1"} <= set(page.values("href")) <= {f"#{id_}" for id_ in page.values("id")}


def test_the_wall_time_is_shared_out_between_training_and_a_restart(tmp_path):
    lines = [*progress(range(1, 182)), "Resuming from checkpoint\n", *progress(range(1, 182), from_s=1800 + 3600)]
    (tmp_path / "sft.out").write_text("".join(lines))
    words = report(tmp_path / "sft.out").words
    assert "in all 2 h" in words
    assert re.search(r"training \d+%.*restarts \d+%", words, re.DOTALL)


def test_speeds_without_times_still_show_the_share_of_stalls(tmp_path):
    lines = (f"step {step} | loss {3 - step / 100:.2f} | tok/s {9000 if step % 5 else 1500}\n" for step in range(1, 99))
    (tmp_path / "sft.out").write_text("".join(lines))
    assert re.search(r"stalls (49|50|51)%", report(tmp_path / "sft.out").words)


def test_log_text_and_file_names_stay_text_and_tokens_are_masked(tmp_path):
    log = tmp_path / "<img src=x>.out"
    error = f"torch.OutOfMemoryError: CUDA out of memory. <script>alert(1)</script> hf_{'aB3' * 12}\n"
    log.write_text("".join([*progress(range(1, 30)), error]))
    page = report(log)
    assert not {"img", "script"} & {tag for tag, _ in page.elements}
    assert "<script>alert(1)</script> [masked]" in page.words
    assert "aB3" not in page.words


def test_a_log_with_nothing_in_it_says_so(tmp_path):
    (tmp_path / "empty.out").touch()
    assert "No metric was read" in report(tmp_path / "empty.out").words


def test_a_log_is_never_overwritten(log, tmp_path):
    (tmp_path / "first.out").write_text("precious")
    assert run("-o", tmp_path / "first.out", log).exit_code == 2
    assert (tmp_path / "first.out").read_text() == "precious"


def test_an_unreadable_log_and_an_unwritable_page_are_explained(log, tmp_path):
    assert run(tmp_path / "missing.out", "-o", "-").exit_code == 2
    result = run(log, "-o", tmp_path / "missing" / "page.html")
    assert (result.exit_code, "No such file or directory" in result.stderr) == (1, True)


def test_the_finish_of_a_resumed_run_is_marked_at_its_end(tmp_path):
    lines = [*progress(range(1, 521)), "Resuming from checkpoint\n", *progress(range(501, 601), from_s=6000)]
    lines.append("Training completed\n")
    (tmp_path / "sft.out").write_text("".join(lines))
    assert report(tmp_path / "sft.out").values("cx") == ["358.0"]


def test_a_placeholder_is_not_plotted(tmp_path):
    lines = (f"iter {n}: loss {3 - n / 99:.3f}, time 900ms, mfu {-100 if n < 5 else 30 + n % 3}%\n" for n in range(50))
    (tmp_path / "gpt.out").write_text("".join(lines))
    levels = re.findall(r'"end">([^<]*)', run(tmp_path / "gpt.out", "-o", "-").stdout.partition(">mfu<")[2])
    assert min(map(float, levels)) > 25


def test_no_bar_is_drawn_where_training_was_not_timed(tmp_path):
    lines = (f"step {n} | loss 2.{99 - n}\nstep {n} | eval_loss 3.{99 - n} | eval_runtime 30\n" for n in range(1, 11))
    (tmp_path / "sft.out").write_text("".join(lines))
    page = report(tmp_path / "sft.out")
    assert ("evaluations 5 min" in page.words, "bar" in page.values("class")) == (True, False)
