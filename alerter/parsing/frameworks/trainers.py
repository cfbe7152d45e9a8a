"""General trainers, and the fine-tuning and RL tools built on them."""

from alerter.model import Cause
from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    NUMBER,
    evaluation,
    finished,
    overflow,
    requeued,
    resume,
    save_skipped,
    saved,
    saving,
    stopped_early,
    training_banner,
    training_ended,
    training_start,
)

TRANSFORMERS = Format(
    name="transformers",
    signatures=(
        training_start("***** Running training *****"),
        saved("has been saved in the index located at"),
        saving("Writing model shards"),  # a bar; the optimizer is written after it, without a word
        training_ended("{'train_runtime': ", "***** train metrics *****"),
    ),
)

TRL = Format(
    name="trl", signatures=(training_banner("Tokenizing train dataset", "Applying chat template to train dataset"),)
)

LLAMA_FACTORY = Format(
    name="llama-factory",
    signatures=(training_start("distributed tasks at: ", regex=r"Initializing (?:\d+ )?distributed tasks at"),),
)

AXOLOTL = Format(
    name="axolotl",
    signatures=(training_start("Starting trainer..."), stopped_early("Loss is too high, stopping training")),
)

MS_SWIFT = Format(
    name="ms-swift",
    signatures=(training_start("Start time of running main: "), finished("End time of running main: ")),
)

TORCHTUNE = Format(
    name="torchtune",
    signatures=(training_start(" with resolved config:", regex=r"Running \w*Recipe\w* with resolved config"),),
)

VERL = Format(
    name="verl",
    signatures=(
        training_banner("[validate_config] All configuration checks passed"),
        resume("Setting global step to ", regex=r"Setting global step to (?P<step>\d+)"),
        overflow("grad_norm is not finite: "),
        evaluation("validation generation end", "test_gen_batch meta info: "),
        saving("local_global_step_folder: "),
        training_ended("Final validation metrics: "),
    ),
)

LIGHTNING = Format(
    name="lightning",
    signatures=(
        training_banner("GPU available: "),  # `Trainer.test` may print it again
        training_start("All distributed processes registered. Starting with"),
        resume("Restoring states from the checkpoint path", "Restored all states from the checkpoint"),
        saving(
            "saving model to ",
            regex=rf"'(?P<monitored>[^']+)' reached \S+ \(best (?P<best_value>-?{NUMBER})\), saving model to ",
        ),
        save_skipped(" was not in top ", regex=r"(?:'(?P<monitored>[^']+)')? was not in top \d"),
        training_ended("`Trainer.fit` stopped: ", "Stopping threshold reached: "),
        stopped_early("Signaling Trainer to stop.", "Received SIGTERM: "),
        requeued("Requeued SLURM job: ", cause=Cause.PREEMPTED),
    ),
)

KERAS = Format(
    name="keras",
    signatures=(
        training_banner("Train on ", regex=r"Train on \d+ (?:samples|steps)"),
        save_skipped(
            " did not improve from ", regex=rf"(?P<monitored>\S+) did not improve from (?P<best_value>-?{NUMBER})?"
        ),
        stopped_early("Invalid loss, terminating training"),
    ),
)

PADDLE = Format(
    name="paddle",
    signatures=(
        overflow(
            "Found inf or nan, current scale is: ",
            regex=rf"decrease to: (?P<scale_from>{NUMBER})\*(?P<scale_factor>{NUMBER})",
        ),
    ),
)

DEEPMD = Format(name="deepmd", aliases={"rmse_trn": "loss"})  # the root of its loss

APEX = Format(
    name="apex",
    signatures=(
        training_banner("Selected optimization level O"),
        # The second of the two lines in which its fused optimizer tells of an overflow.
        overflow("Using dynamic loss scale of ", regex=rf"loss scale of +(?P<scale_from>{NUMBER})"),
        overflow(
            "Gradient overflow.  Skipping step", regex=rf"Gradient overflow.* loss scale to (?P<scale_to>{NUMBER})"
        ),
    ),
)

TRAINERS = (
    TRANSFORMERS,
    TRL,
    LLAMA_FACTORY,
    AXOLOTL,
    MS_SWIFT,
    TORCHTUNE,
    VERL,
    LIGHTNING,
    KERAS,
    PADDLE,
    DEEPMD,
    APEX,
)
