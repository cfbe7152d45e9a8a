"""How programs say where they write."""

from alerter.parsing.format import Format, Signature
from alerter.parsing.frameworks.rows import any_case, checkpoint_folder, output

# A path, and no expression, variable or empty setting.
_PATH = (
    r"""["']?(?!(?:[Nn]one|null|[Tt]rue|[Ff]alse)\b)(?P<path>[\w./~][^\s"',;(){}$]*?)\.?(?:["',;)]|\s*$|\s\s|\s--)"""
)


def _setting(*names: str, words: tuple[str, ...] = ("dir", "folder", "path")) -> Signature:
    """`output_dir: x`, `"log_dir": "x"`, `Output directory: x`, `--save_dir x` and Megatron's `ckpt_dir ..... x`."""
    label = rf"(?P<label>(?:{'|'.join(names)})[_ -](?:{'|'.join(words)})(?:ectory)?)"
    return output(
        *any_case(*(f"{name}{gap}{word}" for name in names for gap in "_ -" for word in words)),
        regex=rf"""(?i)(?<![\w.#-])(?:["']|--|){label}(?:["']? *(?:[:=]|\.{{3,}}) *| (?=\S*/)){_PATH}""",
    )


OUTPUTS = Format(
    name="outputs",
    signatures=(
        output("Run data is saved locally in ", regex=rf"(?P<label>Run data is) saved locally in {_PATH}"),
        output("tensorboard --logdir", regex=rf"(?P<label>tensorboard) --logdir[ =]{_PATH}"),
        output(
            "Logs will be saved at ",
            regex=rf"(?P<label>(?:TensorBoard logging enabled\. )?Logs) will be saved at {_PATH}",
        ),
        output(
            "heckpoints will be ",
            regex=rf"(?P<label>[Cc]heckpoints) will be (?:loaded from and )?saved (?:to|in|at) {_PATH}",
        ),
        output(
            *("Logging to ", "Logging results to ", "Experiments will be logged at ", "Experiment folder: "),
            regex=rf"(?P<label>Logging (?:results )?to|Experiments?)(?: will be logged at| folder:)? (?=\S*/){_PATH}",
        ),
        _setting("tensorboard", "tb", "tb_log", "tensorboard_log", "wandb"),
        _setting("output", "out", "work", "save", "run", "exp"),
        _setting("checkpoint", "ckpt", words=("dir", "folder")),  # a `checkpoint_path` is usually one to load
        checkpoint_folder("  save ....", regex=rf"save \.+ {_PATH}"),  # Megatron
        _setting("log", "logging"),
    ),
)
