"""What home-made loops say of their life cycle and their numerics, in their authors' own words."""

from alerter.parsing.format import Format, Signature
from alerter.parsing.frameworks.rows import (
    NUMBER,
    any_case,
    banner,
    epoch,
    evaluation,
    overflow,
    shape_changed,
    stopped_early,
    training_banner,
    training_ended,
)

_TRAINING = r"(?:(?:pre-?)?training|fine-?tuning)"
_OVER = r"(?:completed?|finished|done|ended)"
_OF_A_PART = r"\b(?:epoch|batch|fold|round|task|client)\W{0,3}\d|\b(?:warm-?up|tokenizer|bpe|merges|data(?:set)?)\b"

_LIFE_CYCLE = (
    epoch(
        *any_case("starting epoch", "start epoch", "begin epoch", "beginning epoch", "training epoch", "of epoch"),
        "of Epoch",
        regex=r"(?i)\b(?:start|begin|end)\w* (?:of |training )?epoch:? ?(?P<epoch>\d+)",
    ),
    training_banner(
        *any_case("start", "begin"),
        regex=rf"(?i)\b(?:start|starting|begin|beginning) (?:[\w-]+ ){{0,3}}?{_TRAINING}\b"
        r"(?: for (?P<epochs>\d+) epochs)?"
        rf"|\b{_TRAINING} (?:start(?:ed|s|ing)?|begins)\b",
        unless=r"(?i)(?<!from )\bepoch\W{0,3}\d|\b(?:tokenizer|bpe|data|will)\b",
    ),
    banner(
        *any_case("number of param", "total param", "trainable param", "model param"),
        regex=r"(?i)\b(?:number of|total|trainable|model) param(?:eter)?s(?: \(\w+\))?:? +\d",
    ),
    training_ended(
        *any_case("training complete", "training finished", "training done", "training ended", "training is "),
        *any_case("finished training", "finish training", "done training", "completed training", "end of training"),
        *any_case("training has ", "tuning complete", "tuning finished"),
        regex=rf"(?i){_TRAINING} (?:is |has |has been )?{_OVER}\b|(?<!\w )\b(?:{_OVER}|finish|end of) training\b",
        unless=rf"(?i){_OF_A_PART}|\b(?:when|after|once|until|if) (?:the )?training|(?<![\d.])\d\d?(?:\.\d+)?% ",
    ),
    training_ended("Training time ", regex=r"Training time (?:\d+ days?, )?\d+:\d\d:\d\d$"),
    training_ended(
        *any_case("finished after", "done after", "reached max", "reached the max"),
        regex=r"(?i)(?<!\w )\b(?:finished|done) after [\d,]+ (?:steps|iterations|epochs)"
        r"|\breached (?:the )?max(?:imum)?[ _](?:number of )?(?:train(?:ing)?[ _])?(?:steps|iter\w*|epochs)",
    ),
    training_ended(
        *any_case("run complete", "run finished"), regex=r"(?i)(?<![\w-] )(?<!-)\brun (?:completed?|finished)\b"
    ),
    training_ended("训练完成", "训练结束", unless=rf"(?i){_OF_A_PART}|轮"),
    training_ended(*any_case("total training time"), unless=rf"(?i){_OF_A_PART}|\b(?:step|iter\w*|so far|estimated)\b"),
    stopped_early(
        *any_case("early stop", "stopping early", "stopping training early", "stopped early"),
        regex=r"(?i)\bearly stop(?:ping|ped)?(?: (?:triggered|at|after)\b|[.!]*$)"
        r"|\b(?:stopping (?:training )?|training stopped )early\b",
        unless=r"(?i)\b(?:counter|will|if|not|using|with|enabl\w+)\b|\bno early",
    ),
    evaluation(
        *any_case("evaluat", "validat", "running eval", "starting eval", "start eval", "start test", "starting test"),
        regex=r"(?i)\b(?:start|starting|begin|beginning|running|run|performing|computing) (?:[\w-]+ )?"
        r"(?:eval|evaluation|evaluating|validation|validating|testing)\b(?! (?:data|set|start))"
        r"|(?<!\w )\b(?:evaluating\b|validating\b(?! [a-z]+(?![\w/]))|validating (?:on|at|model|epoch|step)\b)",
        unless=r"(?i)\b(?:will|every|skip\w*|not)\b",
    ),
    evaluation(  # sampling from the model holds training up just as an evaluation does
        *any_case("generating sample", "generating text", "generating image"),
        unless=r"(?i)\b(?:will|every|skip\w*|not)\b",
    ),
    evaluation(  # one that prints no loss, which the general reader passes over
        *any_case(*(f"{split}{gap}acc" for split in ("val", "valid", "validation", "dev", "test") for gap in " _")),
        regex=r"(?i)\b(?:e?val|valid|validation|dev|test)[ _]acc\w*[ :=]+[\d.]",
        unless=r"(?i)loss|train|\bbest\b",
    ),
    evaluation(  # nor do these scores, which are hardly ever training's
        *any_case("psnr", "bleu", "miou", "rouge"),
        *("mIoU", "mAP", "WER", "CER"),
        regex=r"(?i)\b(?:e?val|valid|validation|dev|test)\b.{0,40}\b(?:psnr|bleu|miou|rouge\w*|map|[wc]er)\b[ :=]+\d",
        unless=r"(?i)loss|\btrain|\bbest\b",
    ),
)

_NEW_SCALE = rf"(?:.{{0,80}}?scale\w*(?: from (?P<scale_from>{NUMBER}))?(?: to|:| ->| ?=):? ?(?P<scale_to>{NUMBER}))?"
_NOT_FINITE = r"\b(?:nan|inf|infinite|non-?finite|not finite|invalid)\b"
_BAD_GRADIENT = rf"(?:{_NOT_FINITE}[\w /]{{0,16}}\bgrad|\bgrad[\w ]{{0,24}}{_NOT_FINITE})"

_OVERFLOWS = (
    overflow(
        *any_case("gradient overflow", "grad overflow", "overflow detected", "overflow occurred", "overflow in grad"),
        *any_case("overflow,", "overflow!", "overflow.", "overflow at "),
        "OVERFLOW",
        regex=r"(?i)(?:\bgrad\w* overflow\b|\boverflow (?:detected|occurred|in grad)|\boverflow\b.{0,40}\bskip)"
        + _NEW_SCALE,
        unless=r"(?i)overflow\w*\W{1,3}(?:false|0\b|none)|\b(?:no|stack|buffer|integer) overflow|\bif\b"
        r"|overflow on iteration",  # DeepSpeed tells of this one again
    ),
    overflow(
        *any_case("skipping", "skip ", "step skipped", "update skipped", "skipped due", "skipped step"),
        regex=rf"(?i){_BAD_GRADIENT}[^|]{{0,60}}\bskip|\bskip\w* [^|]{{0,50}}{_BAD_GRADIENT}"
        r"|\b(?:non-?finite loss|loss is not finite)[^|]{0,60}\bskip",
        unless=r"(?i)skipped[\w ]{0,12}[:=] *\d",  # a counter in a progress line
    ),
)

_CHANGED = r"(?:increas|decreas|chang|doubl|ramp|rais|reduc|switch|grow|updat|adjust|sett?)(?:ing|ed|e|es)?"
_NO_CHANGE = r"(?i)\b(?:try|consider|please|may|should|times|eval\w*|valid\w*)\b"

# A field of a report, an evaluation's own size, or what the Hugging Face Trainer prints before each evaluation.
_NOT_ALONE = r"(?i:loss|\bstep\b|\biter|eval|val\b|valid|test)|[|,;] *[\w ]+[:=] *\d+$|  Batch size = "


def _changes_of(group: str, *names: str) -> tuple[Signature, ...]:
    """Progress lines hold these names too, so the costly regex waits for a word that tells of a change."""
    name, value = rf"(?:{'|'.join(names)})", rf" ?(?P<{group}>\d[\d,]*)"
    wordings = (
        rf"\b{_CHANGED} (?:\w+ ){{0,3}}{name}(?: from \S+)? to",  # increasing the X to 512
        rf"{name} (?:\w+ )?{_CHANGED}(?: up)?(?: from \S+)? to",  # X changed from 256 to 512
        rf"\b(?:new|{_CHANGED} to) (?:global )?{name}(?: is|:| ?=)?",  # new X: 512
    )
    phrases = ("{} to ", "{} from ", "{} changed", "{} increased", "{} doubled", "new {}", "new global {}", "to {}")
    literals = any_case(*(phrase.format(each) for phrase in phrases for each in names))
    return (
        shape_changed(*literals, regex=rf"(?i)(?:{'|'.join(wordings)}){value}", unless=_NO_CHANGE),
        shape_changed(
            *any_case(*names), regex=rf"(?i){name}(?:[\w :=]{{0,24}}\d)? ?(?:->|→|=>){value}", unless=_NO_CHANGE
        ),
        shape_changed(*any_case(*names), regex=rf"(?i)\b{name} ?[:=]{value}$", unless=_NOT_ALONE),
    )


_SHAPES = (
    *_changes_of("batch_size", "batch size", "batch_size"),
    *_changes_of("seq_len", "sequence length", "seq_len", "context length", "block_size"),
)

GENERAL = Format(name="general", signatures=(*_LIFE_CYCLE, *_OVERFLOWS, *_SHAPES))
