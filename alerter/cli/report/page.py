"""The report as one HTML page. It loads nothing, and its only script sorts the table of runs."""

import base64
import hashlib
import time
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from alerter import figures
from alerter.cli.report.comparison import compare
from alerter.cli.report.run import TEXT_LENGTH, RunReport
from alerter.sinks.text import tidy


def render(runs: Sequence[RunReport]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters |= {"duration": figures.duration, "tidy": lambda text: tidy(text, TEXT_LENGTH)}
    script = environment.get_template("sort.js").render()
    return environment.get_template("page.html").render(
        runs=runs,
        comparison=compare(runs) if len(runs) > 1 else None,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        written=time.strftime("%Y-%m-%d at %H:%M %Z"),
    )
