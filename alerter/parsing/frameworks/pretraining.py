"""Frameworks that pretrain language models."""

from alerter.model import Cause
from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    NUMBER,
    background_save_failed,
    banner,
    epoch,
    evaluation,
    exited,
    fatal,
    finished,
    launcher_start,
    overflow,
    recovered,
    resume,
    saved,
    saved_in_background,
    saving,
    saving_in_background,
    stopped_early,
    training_banner,
    training_ended,
    training_start,
)

_TAGGED = r"(?P<path>\S*global_step(?P<step>\d+))"

DEEPSPEED = Format(
    name="deepspeed",
    signatures=(
        launcher_start("WORLD INFO DICT: "),
        training_banner("DeepSpeed info: version=", "Initializing TorchBackend in DeepSpeed"),
        banner("Setting ds_accelerator to "),
        # The fused optimizer tells of one overflow in three lines, of which this is one.
        overflow(
            "Attempted loss scale: ",
            regex=rf"(?:Rank (?P<rank>\d+) )?Skipping step\. Attempted loss scale: (?P<scale_from>{NUMBER})"
            rf"(?:, reducing to (?P<scale_to>{NUMBER}))?",
        ),
        saving(" is about to be saved", " is begin to save", regex=r"Checkpoint (?:global_step(?P<step>\d+)|\S+) is"),
        saving("[Torch] Saving ", "Saving model checkpoint: ", regex=rf"Saving (?:model checkpoint: )?{_TAGGED}"),
        saved("[Torch] Saved ", "zero checkpoint saved ", regex=rf"[Ss]aved {_TAGGED}"),
        saved(" is ready now!", regex=r"Checkpoint (?:global_step(?P<step>\d+)|\S+) is ready"),
        exited("exits with return code = ", regex=r"exits with return code = (?P<status>-?\d+)"),
        exited("sigkill_handler] Killing subprocess"),
        fatal("Current loss scale already at minimum", regex="Exception: ", cause=Cause.EXCEPTION),
        finished(" exits successfully.", regex=r"Process \d+ exits successfully"),
    ),
)

MEGATRON = Format(
    name="megatron",
    signatures=(
        training_start("> initializing torch distributed"),
        training_banner("[before the start of training step]"),
        resume(
            "successfully loaded checkpoint from", regex=r"checkpoint from (?P<path>\S+) .*at iteration +(?P<step>\d+)"
        ),
        saved("Checkpoint Save GB: ", regex=rf"Latency\(second\): (?P<seconds>{NUMBER})"),
        training_ended("[after training is done]"),
        stopped_early("[exiting program "),
        saving_in_background("scheduled an async checkpoint save"),
    ),
)

FAIRSEQ = Format(
    name="fairseq",
    signatures=(
        training_banner("| distributed init (rank "),
        training_start("max tokens per device = "),
        overflow("overflow detected", regex=rf"overflow detected.* loss scale to:? (?P<scale_to>{NUMBER})"),
        saving("Preparing to save checkpoint for epoch"),
        recovered("OOM: Ran out of memory with exception", cause=Cause.CUDA_OOM),
        fatal("FloatingPointError: Minimum loss scale reached", cause=Cause.EXCEPTION),
        stopped_early("early stop since valid performance", "Stopping training due to cumulative_training_time"),
        finished("done training in "),
    ),
)

METASEQ = Format(
    name="metaseq",  # a fork of fairseq, whose rows it shares
    aliases={"cuda_gb_allocated": "memory_gib"},
    signatures=(training_start("max tokens per GPU = "),),
)

GPT_NEOX = Format(
    name="gpt-neox",  # built on Megatron and DeepSpeed, whose rows it shares
    signatures=(training_banner("NeoXArgs.from_ymls"), training_ended("the end of training for val data")),
)

TORCHTITAN = Format(
    name="torchtitan",
    signatures=(
        training_start(" - INFO - Starting job: ", "Checkpointing active. Checkpoints will be loaded"),
        resume("Loading the checkpoint from "),
        # Staging copies the state to the host. Nothing is printed when it has reached the disk.
        saving_in_background("Staging the checkpoint."),
        saving_in_background("Finished staging the checkpoint", regex=rf"checkpoint in (?P<seconds>{NUMBER}) seconds"),
    ),
)

NANOGPT = Format(
    name="nanogpt",
    signatures=(
        training_start("tokens per iteration will be: "),
        training_banner("Initializing a new model from scratch"),
        # The last line of modded-nanogpt.
        training_ended("peak memory ", regex=r"peak memory (?:consumption|allocated: \d+ MiB reserved): \d+ MiB$"),
        saving("saving checkpoint to ", regex=r"saving checkpoint to (?P<path>[\w.-]+)$"),
    ),
)

LLM_C = Format(
    name="llm.c",
    signatures=(training_banner(" MiB for model parameters"), training_ended("total average iteration time: ")),
)

LEVANTER = Format(name="levanter", signatures=(training_banner("Initialized jax.distributed with"),))

MLPERF = Format(
    name="mlperf",
    signatures=(
        training_start('"key": "init_start"'),
        training_banner('"key": "run_start"', "STARTING TIMING RUN AT"),
        evaluation('"key": "eval_start"'),
        training_ended('"key": "run_stop"'),
    ),
)

OLMO = Format(
    name="olmo",
    aliases={"train_cross_entropy_loss": "loss", "system_peak_gpu_memory_mb": "memory_gib"},
    signatures=(
        evaluation("[eval_step="),
        epoch("Starting new epoch (epoch = "),
        stopped_early("Run canceled", unless="stopping in"),
    ),
)

OLMO_CORE = Format(
    name="olmo-core",
    signatures=(
        training_banner("Training for ", regex=r"Training for [\d,]+ steps$"),
        resume("Will resume training from step "),
        evaluation("[eval=", " evals...", regex=r"\[eval=[^\]]*step=|Running \S+ evals\.\.\."),
    ),
)

NANOTRON = Format(name="nanotron", signatures=(training_start("[Start training] datetime: "),))

_COMPOSER_FILE = r"(?P<path>\S*ep\d+-ba(?P<step>\d+)\S*?)\.*$"

COMPOSER = Format(
    name="composer",
    signatures=(
        training_banner("trainer: Using precision "),
        resume("Autoresuming training from checkpoint"),
        evaluation("[Eval batch="),
        saving(
            "Saving monolithic checkpoint", "Saving sharded checkpoints", regex=rf"Saving \w+ \w+ to {_COMPOSER_FILE}"
        ),
        saved("Checkpoint locally saved to ", regex=rf"saved to {_COMPOSER_FILE}"),
        exited(" crashed with exit code ", regex=r"Rank (?P<rank>\d+) crashed with exit code (?P<status>-?\d+)"),
    ),
)

MAXTEXT = Format(
    name="maxtext",
    signatures=(
        training_start("System Information: Jax Version"),
        training_banner("Config param steps: "),
        resume("restoring from this run's directory step"),
        evaluation("Completed eval step "),
        saving(" to finish before checkpoint", regex=r"Waiting for step (?P<step>\d+) to finish before checkpoint"),
        saving_in_background("Started an asynchronous checkpoint save"),
        stopped_early("Training stopped: ", regex=r"Training stopped: (?:Job |Checkpointing failed|You may|`next)"),
        fatal("Aborting training due to ", cause=Cause.EXCEPTION),
    ),
)

ORBAX = Format(
    name="orbax",
    signatures=(
        saved_in_background("Save Finalize is done on all hosts"),
        background_save_failed("Exception in thread save_finalize", "Save Finalize thread (save_finalize) failed"),
    ),
)

LITGPT = Format(
    name="litgpt",
    signatures=(
        training_start("Time to instantiate model: "),
        training_ended("| - Training Time ", "Final evaluation | "),
    ),
)

NEMO = Format(
    name="nemo",
    signatures=(
        training_start("Experiments will be logged at "),
        saving("Checkpoint save for step "),
        saving_in_background("Scheduled async checkpoint save"),
        saved("Global Checkpoint Save", regex=rf"Global Checkpoint Save.* duration: (?P<seconds>{NUMBER})"),
        saved_in_background("Async checkpoint save for step "),
        exited("Preemption detected, saving checkpoint and exiting", cause=Cause.PREEMPTED),
    ),
)

PRETRAINING = (
    *(DEEPSPEED, MEGATRON, FAIRSEQ, METASEQ, GPT_NEOX, TORCHTITAN, NANOGPT, LLM_C, LEVANTER, MLPERF),
    *(OLMO, OLMO_CORE, NANOTRON, COMPOSER, MAXTEXT, ORBAX, LITGPT, NEMO),
)
