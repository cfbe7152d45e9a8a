"""Frameworks for images."""

from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    banner,
    evaluation,
    fatal,
    launcher_start,
    resume,
    saved_best,
    saving_routinely,
    training_banner,
    training_ended,
    training_start,
)

TIMM = Format(
    name="timm",
    signatures=(
        training_start("Training with a single process on ", "Training in distributed mode with multiple processes"),
        saved_best("Current checkpoints:"),  # only after an epoch that is among the best few
        training_ended("*** Best metric: "),
    ),
)

MMCV = Format(
    name="mmcv",
    signatures=(
        training_start("Start running, host: "),
        training_banner("workflow: [(", regex=r", max: (?P<epochs>\d+) epochs"),
        launcher_start(" - INFO - Environment info:"),
        resume("resumed epoch ", regex=r"resumed epoch \d+, iter"),
        saving_routinely("Saving checkpoint at ", regex=r"Saving checkpoint at \d+ epochs"),  # mmengine's too
    ),
)

MMENGINE = Format(
    name="mmengine",
    signatures=(
        training_start("mmengine - INFO - Checkpoints will be saved to "),
        launcher_start("System environment:", regex=r"^System environment:$"),
        banner("train_cfg = dict(", regex=r"\bmax_epochs=(?P<epochs>\d+)"),
        resume("resumed epoch: "),
        saved_best("The best checkpoint with ", regex=r"The best checkpoint with .* is saved to"),
    ),
)

DETECTRON2 = Format(
    name="detectron2",
    signatures=(
        training_start("Starting training from iteration "),
        fatal("ERROR: Exception during training:"),
        evaluation("Start inference on ", "Inference done "),
    ),
)

ULTRALYTICS = Format(
    name="ultralytics",
    signatures=(
        training_start("Starting training for ", regex=r"Starting training for \d+ epochs\.\.\."),
        training_ended(" epochs completed in "),
    ),
)

OPEN_CLIP = Format(
    name="open_clip",
    signatures=(
        training_start("Running with a single process. Device", "Running in distributed mode with multiple processes"),
    ),
)

VISION = (TIMM, MMCV, MMENGINE, DETECTRON2, ULTRALYTICS, OPEN_CLIP)
