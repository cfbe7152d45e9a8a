"""Numbers and excerpts as people read them."""

import math
import string
from collections.abc import Sequence

_OF_A_WORD = string.ascii_letters + string.digits + string.punctuation
_OF_A_TOKEN = string.ascii_letters + string.digits + "_+/=.:@%~&?-"
_BARS = "▁▂▃▄▅▆▇█"
_CENTURY_S = 100 * 365 * 86400


def number(value: float) -> str:
    """Three significant digits: 9.35k, 0.412, 3e-07."""
    if not math.isfinite(value):
        return str(value).replace("nan", "NaN")
    rounded = float(f"{value:.3g}")
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= abs(rounded) < 1e12:
            return f"{rounded / size:.3g}{suffix}"
    return f"{rounded:.3g}"


def duration(seconds: float) -> str:
    """The two largest units: 45 s, 12 min, 2 h 10 min, 3 d 4 h."""
    if not seconds < _CENTURY_S:  # garbage in a log, which may be NaN
        return "a very long time"
    if seconds < 10:
        return f"{seconds:.2g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    if hours >= 48:
        days, hours = divmod(hours, 24)
        return f"{days} d {hours} h" if hours else f"{days} d"
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min"


def size(amount: float) -> str:
    """Bytes, in the powers of 1,024 that `df -h` prints: 820 MiB, 1.5 TiB."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1024
    return f"{number(amount)} TiB"


def count(amount: int, noun: str) -> str:
    """1 step, 1,200 steps."""
    if amount == 1:
        return f"1 {noun}"
    return f"{amount:,} {noun}{'es' if noun.endswith(('nch', 'tch', 'sh', 's')) else 's'}"


def sentences(*parts: str) -> str:
    """Those that are not empty, each ended by a full stop."""
    return " ".join(part if part[-1] in ".!?" else f"{part}." for part in parts if part)


def excerpt(text: str, limit: int) -> str:
    """The start of a log's line. No word is cut in two, since half of a secret would get past the mask."""
    if len(text) <= limit:
        return text
    head = text[:limit]
    return (head.rstrip(_OF_A_WORD).strip() or head.rstrip(_OF_A_TOKEN)) + "…"


def sparkline(values: Sequence[float], width: int = 24) -> str:
    """The curve in at most `width` characters. Each shows its most unusual value, and `!` stands for NaN."""
    finite = sorted(value for value in values if math.isfinite(value))
    if not finite:
        return "!" * min(width, len(values))
    low, middle, high = finite[0], finite[len(finite) // 2], finite[-1]
    cells = min(width, len(values))
    line = ""
    for cell in range(cells):
        part = values[cell * len(values) // cells : (cell + 1) * len(values) // cells]
        if all(map(math.isfinite, part)):
            extreme = max(part, key=lambda value: abs(value - middle))
            height = (extreme / 2 - low / 2) / (high / 2 - low / 2 or 1)  # halved, so that it cannot overflow
            line += _BARS[round(height * (len(_BARS) - 1))]
        else:
            line += "!"
    return line
