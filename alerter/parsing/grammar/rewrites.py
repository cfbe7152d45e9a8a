"""Rewrites unusual spellings into ones that the general grammar reads.

A row rewrites a shape, in which `#` is a whole number and `§` a real one. It must keep the marks, in their order.
"""

import re
from functools import partial

from alerter.parsing.grammar.shapes import MARKS, OPAQUE

_WINDOW = (
    r"(?:[a-z]{1,10} ){0,3}(?:avg|average|mean|last|past|previous|window|ema|over|ma)[ =@_-]?#(?: [a-z]{1,10}){0,2}"
)
_ROWS = (
    # A metric's name given as a value: MLPerf, and tables with a row for each metric.
    (r"""\b(?:key|name|tag|metric)["']?: ?["']?([\w/.-]{1,80})["']?(?:,| \|) ?["']?value\b""", r"\1"),
    # A box with a pair in each row: Stable-Baselines3, guided-diffusion. Its three digits print 21.0 and 1,000 alike.
    (r"^ *\| *(loss|grad_norm) *\| *# *\| *$", r"\1: §"),
    (r"^ *\| *step *\| *§ *\| *$", "step: #"),
    (r"^ *\| *([\w/.-]{1,80}(?: [\w/.-]{1,40}){0,4}) *\| *([#§]) *\| *$", r"\1: \2"),
    # Pairs in a list, as FunASR prints them.
    (r"\('([\w/.-]{1,80})', ([#§])\)", r"\1: \2"),
    # The length of an average's window, between a key and its value.
    (rf"(?i)\b([\w/]{{1,40}}) ?[(\[]{_WINDOW}[)\]](?= ?[:=] ?[#§])", r"¬ \1 avg"),
    (rf"(?i)\b(loss) (?:over|of|for|in) (?:the )?{_WINDOW}(?= ?[:=] ?§)", r"¬ \1 avg"),
    # Two losses under one key.
    (r"(?i)\btrain(?:ing)? ?/ ?(val\w{0,8}|test|dev) loss(?:es)?[:= ]{1,3}§ ?/ ?§", r"loss: §, \1_loss: §"),
    (r"(?i)\bloss(?:es)? ?[(\[]train ?/ ?(val\w{0,8}|test|dev)[)\]][:= ]{1,3}§ ?/ ?§", r"loss: §, \1_loss: §"),
    (r"(?i)\bloss(?:es)?[-:>=( ]{1,5}train(?:ing)?[:= ]{1,3}§[,|; ]{1,3}(val\w{0,8}|test|dev)\b", r"loss: §, \1_loss"),
    (r"(?i)§ \(((?:train|val|test)\w{0,8} loss)\)", r", \1: §"),
    (r"(?i)(loss) \| +§$", r"\1: §"),  # Trax
    (r'"step": \[#, #\]', "epoch # batch #"),  # DLLogger
    (r"#(?:\^|\*\*)#", "¬¬"),  # a power, such as 2^16
    (r"\|\|?(?:g|grad|∇)\|\|?(?=[ :=]{1,3}§)", " grad_norm"),
    (r"(?i)(?:(?<=[,|;#§] )|(?<=[,|;]))scale(?=[ :=]{1,3}#)", "loss_scale"),
    (r"(?i)\b(loss|cost) (?:after|at) # (step|iteration|epoch|batch|update)e?s\b", r"\1 at \2 #"),
    (r"(?i)§ loss (?:detected |encountered )?(?:at|in|on) (?=(?:global )?(?:step|iter|batch))", "loss: §, "),  # NaN
    (r"^ Accuracy: §%, Avg loss:", "Test: accuracy: §%, avg loss:"),  # PyTorch's quickstart
    # A multiple in the key, a unit in words, and a factor that the value has been divided by.
    (r"(?i)\bk(?:t|toks?|tokens)/s(?:ec)?([:=] ?[#§]| [#§](?= ?[,|;]|$))", r"tok/s\1k"),
    (r"(?<=[a-z]) / (?=(?:s|sec|second|step|iter|it|batch|gpu)\b)", "/"),
    (r" in (m?s|seconds)(?= ?[:=])", r" (\1)"),
    (r"\(§\):(?= ?§)", r"_scaled ¬:"),
    # Chinese counts with a word on each side of the number.
    (r"第 ?#(/#)? ?(?:轮|个?[Ee]poch)", r" epoch #\1 "),
    (r"第 ?#(/#)? ?(?:步|次)", r" step #\1 "),
    (r"^# (train|val) §$", r"step # \1 loss §"),  # build-nanogpt
    (r"^ *#: §, § avg(?: loss)?, § rate, § seconds", "step #, loss §, avg loss §, lr §, step time § s"),  # Darknet
    (r"\((\w{1,40}):#\) INFO: #epoch:(\w{1,8}):#-#batch:", r"(\1:¬) epoch # \2 ¬ batch #:"),  # ESPnet
    (r"\biter_time(=§, forward_time=.{0,2000})\btrain_time=", r"data_time\1step_time="),  # ESPnet
    (r"\bFinished training it (#/#) of epoch\b", r"training step \1, epoch"),  # DLRM
    (r"\bEp\. # : Up\. # (.{0,200}) : Time § ?s : ", r"epoch # step # \1 | §s | "),  # Marian
    (r"\bcompleted step: #, seconds:", "step: #, step time:"),  # MaxText
    (r"\bglobal_step/max_steps\b", "global_step"),  # ms-swift
    (r"\bep:(#[KM]?) epch:", r"episodes:\1 epoch:"),  # LeRobot
    (r"^(?!.*wpb)(.*?)\bbsz\b", r"\1batch_size"),  # but not fairseq's, which is an average and wobbles
    (r"\btrain_speed\((?:iter/s|s/it)\)", "train_speed"),  # ms-swift's is of the whole run, and hides a slowdown
    (r"\bperf/throughput:", "tokens_per_s:"),  # verl
    (r"\bperf/mfu/actor:", "mfu:"),  # verl
    (r"\bTraining epoch #, iteration #/# \|", "epoch #, global step #/# |"),  # NeMo
    (r"(?:Total (?:training|optimization) steps|Config param steps) ?[:=] #$", "| planned_steps: #"),
    (r"^#\|#\|Loss:", "epoch # global step # loss:"),  # torchtune
    (r"\b(TRAIN|CV)( \|)? Batch #/#(?= loss)", r"\1 epoch # batch #"),  # WeNet
    (r"\b(optim_time': '§', ')total_time", r"\1step_time"),  # FunASR
    (r"\bloss(=§, (?:RMSE|MAE)_E)", r"val_loss\1"),  # MACE reports only on its validation set
)
_REWRITES = tuple((re.compile(pattern), plain) for pattern, plain in _ROWS)
# Several keys, and then as many values: `batch, loss, lr: #, §, §`, `loss/acc: §/§`, `epoch and iter # #`.
_KEYS_THEN_VALUES = tuple(
    (re.compile(rf"(?i)\b(?P<keys>{keys})(?P<joint>{joint})(?P<values>[#§](?:{gap}[#§]){{1,8}})"), between)
    for keys, between, joint, gap in (
        (r"[a-z]\w{0,30}(?:, [a-z]\w{0,30}){1,8}", ", ", " ?[:=] ?", ",? "),
        (r"(?<=\[)[a-z][\w. ]{0,30}(?:, [a-z][\w. ]{0,30}){1,8}", ", ", r"\] ?[:=] ?\[", ", "),
        (r"loss(?: ?/ ?[a-z]\w{0,30}){1,8}", "/", " ?[:= ] ?", " ?/ ?"),
        (r"epoch and (?:iter(?:ation)?|step|batch)", " and ", ":? ", ",? "),
    )
)
# A run's settings, printed before each of its reports.
_LEADING_SETTINGS = re.compile(
    r"""(?ix) (?:\b[a-z]{1,20}[:=\ ]{1,3})? \{ (?![^{}]{0,2000}['"](?:loss|step|epoch)['"]) [^{}]{1,2000} \}
    (?=\W{1,4}epoch\b.{0,200}loss\W{1,3}§)"""
)


def rewrite_shape(shape: str) -> str:
    for pattern, plain in _REWRITES:
        shape = pattern.sub(plain, shape)
    for pattern, between in _KEYS_THEN_VALUES:
        shape = pattern.sub(partial(_paired, between), shape)
    return _LEADING_SETTINGS.sub(lambda settings: OPAQUE * sum(map(settings[0].count, MARKS)), shape)


def _paired(between: str, found: re.Match[str]) -> str:
    keys, values = found["keys"].split(between), [mark for mark in found["values"] if mark in MARKS]
    if len(keys) != len(values):
        return found[0]
    return ", ".join(f"{key.replace('.', '').strip()}: {value}" for key, value in zip(keys, values, strict=True))
