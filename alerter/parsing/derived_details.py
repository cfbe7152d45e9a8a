"""Details that follow from an event's words, whichever signature, plugin or user's regex recognised its line."""

import re
import zlib
from collections.abc import Iterable

from alerter.details import OutputKind, StopReason, Vendor
from alerter.model import Cause, Event, EventKind
from alerter.parsing.metrics_files.tags import classify_tag

_DIGITS = re.compile(r"\d+")
_BANNER_CHARS = 80  # at its end: enough to tell two banners apart, and past a logger's prefix

_BACKGROUND = re.compile(r"(?i)(?<![\w/-])(?<!if )(?:async(?:hronous(?:ly)?)?|in (?:the )?background)(?![\w/-])")
_FP16 = re.compile(r"(?i)fp16|float16|\bamp\b|(?<![a-z])scal(?:e|er|ing)\b|GradScaler")
_LOST_PEER = re.compile(r"^(?:ConnectionResetError|BrokenPipeError)|remote process exited|(?:closed|reset) by peer")
_WRAPS = re.compile(r"Caught \w+ in (?:DataLoader worker|replica|pin memory)")
_INTERRUPT = re.compile(r"KeyboardInterrupt|Ctrl-C|nterrupted by user")
_WORK_COUNTS = re.compile(r"Last enqueued \w+ work: (-?\d+), last completed \w+ work: (-?\d+)")
_TIMED_OUT_HERE = re.compile(r"Watchdog caught collective operation timeout|timeout from this local rank")

# In each table the first row that matches wins. ROCm's and Ascend's errors also name CUDA, which they imitate.
_VENDORS = (
    (Vendor.AMD, r"\b(?:HIP|hip[A-Z]|HSA_|ROCm|RCCL|rocblas|(?i:miopen))|by GPU node-"),
    (Vendor.ASCEND, r"\b(?:NPU|HCCL|Ascend|E[A-Z]\d{4}\b|UCE ERROR|HBM MULTI BIT)"),
    (Vendor.INTEL, r"\bXPU\b"),
    (Vendor.APPLE, r"\bMPS backend"),
    (Vendor.NVIDIA, r"(?i)(?<![a-z.])(?:cuda|cublas|cudnn|cufft|nvlink|nvrm|xid\b)"),
)
_DEVICE_CAUSES = (Cause.CUDA_OOM, Cause.CUDA_ERROR, Cause.HARDWARE, Cause.NCCL)
_STOP_REASONS = (
    (StopReason.NON_FINITE, r"(?i)\bnan\b|not finite|invalid loss"),
    (StopReason.DIVERGENCE, r"(?i)diverg|too high|from loss increase"),
    (StopReason.TIME_LIMIT, r"(?i)time[ _]limit|stop_time|wall[ _-]?(?:clock|time)|program after [\d.]+ minutes"),
    (StopReason.SIGNAL, r"\bSIG[A-Z]{3,4}\d?\b|\bsignal\b"),
    (StopReason.PATIENCE, r"(?i)early|patience|improve"),
)
_OUTPUT_KINDS = (
    (OutputKind.TENSORBOARD, r"(?i)tensorboard|(?<![a-z])tb_"),
    (OutputKind.WANDB, r"(?i)wandb[ _]dir|Run data is"),
    (OutputKind.CHECKPOINTS, r"(?i)checkpoint|ckpt"),
    (OutputKind.LOGS, r"(?i)(?<![a-z])log(?:s|ging|dir)?(?![a-z])(?! results)"),
)


def add_derived_details(event: Event) -> None:
    details = event.details
    match event.kind:
        case EventKind.LAUNCH:
            wording = _DIGITS.sub("", event.text)[-_BANNER_CHARS:]
            details["wording"] = f"{zlib.crc32(wording.encode()):08x}"  # a checksum: the line may hold a secret
        case EventKind.SAVE_BEGUN | EventKind.SAVE_DONE | EventKind.SAVE_FAILED | EventKind.SAVE_SKIPPED:
            _add_to_save(event)
        case EventKind.OVERFLOW:
            _add_to_overflow(event)
        case EventKind.ERROR:
            _add_to_error(event)
        case EventKind.FINISH if details.get("stopped_early") == StopReason.OTHER:
            details["stopped_early"] = _first_match(_STOP_REASONS, event.text) or StopReason.OTHER.value
        case EventKind.OUTPUT:
            kind = _first_match(_OUTPUT_KINDS, str(details.pop("label", "")))
            details.setdefault("holds", kind or OutputKind.OUTPUTS.value)


def _first_match(table: Iterable[tuple[str, str]], text: str) -> str | None:
    return next((str(value) for value, pattern in table if re.search(pattern, text)), None)


def _add_to_save(event: Event) -> None:
    details = event.details
    if _BACKGROUND.search(event.text):
        details["background"] = True
    if "monitored" in details and (tag := classify_tag(str(details["monitored"]), {})):
        details["metric"] = tag.role or tag.name


def _add_to_overflow(event: Event) -> None:
    details = event.details
    scale, factor = details.get("scale_from"), details.pop("scale_factor", None)
    if isinstance(scale, float) and isinstance(factor, float):
        details["scale_to"] = scale * factor
    if "scale_from" in details or "scale_to" in details or _FP16.search(event.text):
        details["fp16"] = True


def _add_to_error(event: Event) -> None:
    details = event.details
    if _LOST_PEER.search(str(details.get("message", ""))):
        details["lost_peer"] = True
    if event.cause is Cause.EXCEPTION and _WRAPS.search(event.text):
        details["wraps"] = True
    if event.cause is Cause.CANCELLED and (details.get("signal") in ("2", "INT") or _INTERRUPT.search(event.text)):
        details["interrupted"] = True
    if event.cause in _DEVICE_CAUSES and (vendor := _first_match(_VENDORS, event.text)):
        details["vendor"] = vendor
    if event.cause is Cause.NCCL and event.rank is not None:
        if _TIMED_OUT_HERE.search(event.text):
            details["timed_out_rank"] = details["waiting_rank"] = event.rank
        elif counts := _WORK_COUNTS.search(event.text):
            details["idle_rank" if counts[1] == counts[2] else "waiting_rank"] = event.rank
        elif "missing_rank" in details:
            details["waiting_rank"] = event.rank
