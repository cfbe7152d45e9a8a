"""What a launch's metrics show of its kind: reinforcement learning, and the shape of its batches."""

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from alerter.model import Event, Sample

METRICS_KEPT = 200  # garbage can print no end of names
STEP_TIME = "step_time_s"
# Best first, with their units. Tokens are the fairest measure of work where batches vary in length.
SPEEDS = {"tokens_per_s": "tok/s", "samples_per_s": "samples/s", STEP_TIME: "s/step", "steps_per_s": "steps/s"}
CHARTED = (
    *("loss", "eval_loss", "lr", "grad_norm", "loss_scale"),
    *("tokens_per_s", "samples_per_s", STEP_TIME, "memory_gib", "mfu"),
)
EVALUATION_TIMES = ("eval_runtime", "eval_time", "eval_time_s")  # seconds
SIZES = (
    *("global_batch_size", "batch_size", "tokens_per_step", "tokens_step"),
    *("grad_accum", "grad_accum_steps", "accum_steps", "gradient_accumulation_steps"),
    *("seq_len", "curriculum_seqlen", "block_size", "max_len", "max_seq_len"),
)
STEADY_REPORTS = 5  # a size that changes more often than this is dynamic batching, unless it only grows

_EVALUATION_WORDS = frozenset({"eval", "val", "valid", "validation", "test"})
_REINFORCEMENT = re.compile(
    r"reward|(?:^|_)(?:pg_loss|policy_loss|ppo|clip_?frac(?:tion)?|approx_kl|advantages?|act(?:or)?_loss|returns?|ep_rew)(?:_|$)"
)
_PREFERENCE = re.compile(r"chosen|rejected|margin|accurac")  # DPO prints rewards too, but its loss is an ordinary one


@lru_cache(maxsize=1024)
def is_evaluation(metric: str) -> bool:
    return "_" in metric and not _EVALUATION_WORDS.isdisjoint(metric.split("_"))


@lru_cache(maxsize=1024)
def is_loss(metric: str) -> bool:
    """The training loss, or a part of it."""
    return "loss" in metric and "scale" not in metric and not is_evaluation(metric) and not metric.startswith("best")


def is_phase_time(metric: str) -> bool:
    """The seconds that a part of a step took."""
    is_time = metric.endswith("_time_s") or metric.startswith(("timing_s_", "time_"))
    return is_time and not any(word in metric for word in ("step", "epoch", "total", "eval"))


def skipped_steps(metrics: Mapping[str, float]) -> float | None:
    """Their count, by either of its names."""
    return metrics.get("skipped", metrics.get("number_of_skipped_iterations"))


def has_loss(sample: Sample) -> bool:
    return "loss" in sample.metrics or any(map(is_loss, sample.metrics))


def is_reinforcement(metrics: dict[str, float]) -> bool:
    has_rl_name = any(_REINFORCEMENT.search(name) and not _PREFERENCE.search(name) for name in metrics)
    return has_rl_name or ("epsilon" in metrics and "score" in metrics)  # either alone has other meanings


class Size(Struct, array_like=True):
    value: float
    largest: float
    since: int  # a count of reports


class BatchShape(Struct):
    """The sizes that a launch prints, in its reports or on lines of their own."""

    sizes: dict[str, Size] = {}
    announced: list[str] = []  # the latest few

    def watch(self, metrics: dict[str, float], reports: int) -> None:
        """Start to follow the sizes among these metrics."""
        for name in SIZES:
            if name in metrics:
                self.sizes.setdefault(name, Size(metrics[name], metrics[name], reports))

    def read(self, metrics: dict[str, float], reports: int) -> bool:
        """Take in a report, and say whether the batch has changed shape."""
        has_changed = False
        for name, size in self.sizes.items():
            value = metrics.get(name, size.value)
            if value != size.value:
                has_changed |= value > size.largest or reports - size.since >= STEADY_REPORTS
                size.value, size.largest, size.since = value, max(value, size.largest), reports
        return has_changed

    def announce(self, event: Event) -> bool:
        """Take in a line that gives a size, and say whether that is new. Some programs repeat it with every epoch."""
        shape = str(sorted(event.details.items()))
        if event.details and shape in self.announced:
            return False
        self.announced = [*self.announced[-len(SIZES) :], shape]
        return True
