"""The table and the overlaid curves with which a page of many runs opens."""

import base64
import hashlib
import re

import pytest

from tests.cli.report.test_report import Page, progress, run
from tests.daemon.logs import OOM


def lines(floor, last=100):
    for step in range(1, last + 1):
        yield f"step {step}/100 | loss {floor + 1 / step:.4f} | 9000 tok/s\n"
        if step % 25 == 0:
            yield f"step {step} | eval_loss {floor + 5 / step:.4f}\n"


@pytest.fixture
def html_of(tmp_path):
    def html_of(**logs):
        for name, text in logs.items():
            (tmp_path / f"{name}.out").write_text("".join(text))
        return run(*(tmp_path / f"{name}.out" for name in logs), "-o", "-").stdout

    return html_of


@pytest.fixture
def sweep(html_of):
    climb = [f"step {step}/100 | loss {step * 100 if step < 80 else 'nan'}\n" for step in range(61, 90)]
    return html_of(fair=lines(3), wild=[*lines(1, 60), *climb], best=lines(2), big=[*lines(1.5, 30), OOM])


def table(html):
    rows = re.findall(r"<tr>(.*?)</tr>", html, re.DOTALL)
    return [
        [Page(cell).words.strip("●\n ") for cell in re.findall(r"<t[dh].*?</t[dh]>", row, re.DOTALL)] for row in rows
    ]


def overlay(html, metric):
    return re.search(rf"<figcaption>{metric}</figcaption>(.*?)</figure>", html.partition("</nav>")[0], re.DOTALL)[1]


def test_the_best_comes_first_and_those_that_came_to_grief_last(sweep):
    assert [row[:5] for row in table(sweep)] == [
        ["Run", "Lowest evaluation loss", "Final loss", "Outcome", "Step"],
        ["best", "2.050", "2.010", "finished", "100 of 100"],
        ["fair", "3.050", "3.010", "finished", "100 of 100"],
        ["wild", "1.100", "", "diverged", "89 of 100"],
        ["big", "1.700", "1.536", "crashed (cuda_oom)", "30 of 100"],
    ]
    assert "finished: 2 · diverged: 1 · crashed: 1" in sweep


def test_figures_sort_by_plain_numbers_and_the_browser_may_run_the_script(sweep):
    assert all(float(value) >= 0 for value in Page(sweep).values("data-value") if value)
    (script,) = re.findall(r"<script>(.*?)</script>", sweep, re.DOTALL)
    assert f"script-src 'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'" in sweep


def test_each_curve_has_the_colour_of_its_row_and_the_best_is_on_top(sweep):
    rows = re.findall(r'<i class="(\w+)">●</i> <a [^>]*>(\w+)', sweep)
    for metric in ("loss", "tokens_per_s"):
        assert re.findall(r'<g class="(\w+)"><title>(\w+)', overlay(sweep, metric))[::-1] == rows != []


def test_a_run_that_diverged_does_not_set_the_scale(sweep):
    levels = re.findall(r'text-anchor="end">([^<]*)', overlay(sweep, "loss"))
    assert 2 <= max(map(float, levels)) <= 5


def test_runs_beyond_the_colours_are_grey(html_of):
    html = html_of(**{f"lr{index}": lines(2 + index) for index in range(10)})
    assert re.findall(r'<g class="others"><title>(\w+)', overlay(html, "loss")) == ["lr9", "lr8"]


def test_one_run_has_no_table_and_no_script(html_of):
    assert not {"table", "script"} & {tag for tag, _ in Page(html_of(only=lines(2))).elements}


def test_a_log_with_nothing_in_it_has_a_row_of_blanks(html_of):
    assert table(html_of(empty=[], good=lines(2)))[-1][:4] == ["empty", "", "", "no end in the log"]


@pytest.mark.parametrize("name", ["<img src=x onerror=alert(1)>", '"><img src=x>', "{{ 7 * 7 }} &amp; {0}"])
def test_a_hostile_name_stays_text_in_the_table_the_curves_and_the_heading(html_of, name):
    html = html_of(**{name: [*progress(range(1, 40)), f"{OOM.strip()} </pre>{name}\n"], "other": lines(2)})
    assert "img" not in {tag for tag, _ in Page(html).elements}
    assert table(html)[-1][0] == name
    assert name in Page(overlay(html, "loss")).words
    assert f"</pre>{name}" in Page(html).words
