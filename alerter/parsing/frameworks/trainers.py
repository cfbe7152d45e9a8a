"""General trainers, and the fine-tuning and RL tools built on them."""

from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    NUMBER,
    evaluation,
    finished,
    overflow,
    resume,
    saved,
    saving,
    training_banner,
    training_ended,
    training_start,
)

TRANSFORMERS = Format(
    name="transformers",
    signatures=(
        training_start("***** Running training *****"),
        saved("has been saved in the index located at"),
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

AXOLOTL = Format(name="axolotl", signatures=(training_start("Starting trainer..."),))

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
        training_ended("`Trainer.fit` stopped: ", "Signaling Trainer to stop."),
    ),
)

KERAS = Format(name="keras", signatures=(training_banner("Train on ", regex=r"Train on \d+ (?:samples|steps)"),))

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

TRAINERS = (TRANSFORMERS, TRL, LLAMA_FACTORY, AXOLOTL, MS_SWIFT, TORCHTUNE, VERL, LIGHTNING, KERAS, APEX)
