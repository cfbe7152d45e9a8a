"""What launchers and loggers put before a line's own text: who wrote it, and when."""

import re

from msgspec import Struct

from alerter.parsing.timestamps import find_stamp

_MAX_LAYERS = 4  # kubectl around pdsh around srun around torchrun

_LAUNCHERS = tuple(
    re.compile(pattern, re.ASCII)
    for pattern in (
        r"\d{4}-\d\d-\d\dT[\d:.]{8,18}(?:Z|[+-]\d\d:\d\d) (?:std(?:out|err) [FP] )?",  # kubectl or docker --timestamps
        r"\[pod/(?P<host>[\w.-]{1,253})/[\w.-]{1,63}\] ",  # kubectl logs --prefix
        r" {0,4}(?P<rank>\d{1,5}): (?!-?\d+\.\d|(?i:(?:train[ _])?loss))",  # srun -l, unless it is a step
        r" ?\[(?:rank|default)(?P<rank>\d{1,6})\]:",  # torchrun
        r"\[\d{1,6},(?P<rank>\d{1,6})\] ?<std(?:out|err)>:",  # mpirun --tag-output
        r"\[(?P<rank>\d{1,6})\] ?<std(?:out|err)>:",  # horovodrun
        r"\([\w.:<> -]{0,80}pid=\d{1,8}(?:, ip=(?P<host>[\d.]{7,15}))?\) ",  # Ray
        r"slurmstepd-(?P<host>[\w.-]{1,63}): ",
        r"(?P<host>\d{1,3}(?:\.\d{1,3}){3}): ",  # pdsh, by address
        r"(?!ep|step|it|batch|fold|loss|stage)(?P<host>(?=[a-z.-]{1,40}\d)[a-z][a-z\d.-]{1,62}): (?!-?\d+\.\d)",  # pdsh
    )
)
_NAMED_RANK = re.compile(r"(?:rank|Rank|RANK)(?<![a-z_]....)[ :=_]{0,2}([0-9]{1,6})\b")
_RANK_MAX_OFFSET = 120  # characters; a rank named later in the line is not its writer


class Prefix(Struct, frozen=True):
    """Positions in a line. They depend on where its digits are, not on their values, so they can be cached."""

    end: int  # where the launchers' prefixes stop
    stamp: slice | None
    rank: slice | None
    host: slice | None


def find_prefix(text: str) -> Prefix:
    end = 0
    places: dict[str, slice] = {}
    for _ in range(_MAX_LAYERS):
        found = next(filter(None, (launcher.match(text, end) for launcher in _LAUNCHERS)), None)
        if not found:
            break
        end = found.end()
        places |= {name: slice(*found.span(name)) for name, value in found.groupdict().items() if value}
    if "rank" not in places and (named := _NAMED_RANK.search(text, end, end + _RANK_MAX_OFFSET)):
        places["rank"] = slice(*named.span(1))
    return Prefix(end, find_stamp(text), places.get("rank"), places.get("host"))
