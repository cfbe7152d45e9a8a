"""The words of training logs in general. What only one framework says is in `frameworks` and `rewrites`.

Patterns match whole names in lower snake case, after the qualifiers have been taken out.
"""

from alerter.parsing.grammar.units import SAMPLES, SECOND, STEPS, TOKENS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SPEEDS = ("tokens_per_s", "samples_per_s", "step_time_s")
CANONICAL = ("loss", "eval_loss", "lr", "grad_norm", "loss_scale", *SPEEDS, "memory_gib", "mfu")
PHASE_TIMES = tuple(
    f"{phase}_time_s" for phase in ("data", "forward", "backward", "optimizer", "compute", "generation")
)
# These are given under their printed names too, which users' rules may use.
SECONDARY = (*PHASE_TIMES, "reward", "kl", "entropy", "response_length", "memory_free_gib")

# A line is looked at only if it holds one of these, in lower, title or upper case.
HINTS = (
    *("loss", "cost", "xent", "tel:", "gpu_mem", "损失", " train ", " val "),
    *("step", "iter", "epoch", "episode", "batch ", "batch:", "batch=", "update "),
    *("lr:", "lr=", "lr ", 'lr"', "learning_rate", "learning rate", "norm"),
    *("it/s", "s/it", "s/s", "k/s", "g/s", "/sec", "per_sec", "per sec", "throughput"),
)

LOG_LEVELS = _words("INFO DEBUG WARNING WARN NOTICE CRITICAL info debug root __main__")
FILLERS = _words("at after for in on over with and the this to from")

# Qualifiers: words in a name that leave its meaning alone.
TRAINING = _words("train training trn tr tra 训练 训练集")
EVALUATION = _words(
    "val valid validation validate validating eval evaluation evaluate evaluating test testing dev cv vld tst vali "
    "holdout heldout sanity 验证 测试 验证集 测试集"
)
EVALUATION_PREFIXES = _words("v va vl te")  # too short to count anywhere but at the start of a name
AVERAGED = _words(
    "avg ave avr aver average averaged mean running ema smooth smoothed moving rolling median history 平均"
)
NEUTRAL = FILLERS | _words(
    "current curr cur reduced metrics metric perf performance stats trainer charts "
    "losses approx set data_set whole 当前"
)

BARE_MEMORY = ("alloc", "allocated", "max_allocated", "reserved")  # only with a unit

# Where a line has two names for one metric, the earlier row wins.
_TOTAL = r"(?:total|tot|overall|combined|full|all)"
_LOCAL = r"(?:step|batch|iter|minibatch|mini_batch|inst|raw)"
_SCOPE = r"(?:(?:per_)?(?:gpu|device|chip|rank)|global|total|overall|throughput|speed|effective|system|timing|interval)"
_PEAK = r"(?:(?:peak|max|gpu|cuda|device|system|sys|mem|memory)_?){0,4}"
_MEMORY = r"(?:mem|memory|vram)"
_TIMER = r"(?:time|cost|t)"
_LR = r"(?:lr|learning_?rate)"
METRICS = (
    ("loss", rf"(?:{_TOTAL}_?loss|loss_{_TOTAL})(?:_{_LOCAL})?|loss_objective|总损失"),
    ("loss", rf"(?:(?:{_LOCAL}|global|last)_?)?loss(?:_{_LOCAL}|_value|_function)?|损失值?"),
    ("loss", r"(?:lm|task|main)_loss(?:_value)?|trl|epoch_loss|loss_(?:epoch|sum)|sum_loss"),
    ("loss", rf"(?:{_TOTAL}_loss|loss_{_TOTAL})_epoch"),
    ("eval_loss", r"tel"),
    ("lr", rf"{_LR}|lrate|l_r|learn_rate|学习率"),
    ("lr", rf"(?:last|step|actor|model|base)_{_LR}|lrs|{_LR}_?(?:group_?|pg)?0"),
    ("grad_norm", r"(?:(?:total|global|actor|l2|raw)_)?(?:grad(?:ient)?s?|g)_?(?:l2_)?norm(?:_(?:total|global))?"),
    (
        "grad_norm",
        r"(?:total_|global_)?norm|gn|grad|gnrm|grdn|(?:l2_)?norm_grad(?:_global)?|grad_(?:total|global)_norm",
    ),
    ("loss_scale", r"(?:(?:fp16|amp|dynamic)_)?(?:loss|grad|amp)_?scaler?(?:_value)?|scaler(?:_scale)?"),
    ("tokens_per_s", rf"(?:{_SCOPE}_)*{TOKENS}(?:_{_SCOPE})?(?:_?per_?|_){SECOND}(?:_{_SCOPE})*"),
    ("tokens_per_s", rf"(?:{_SCOPE}_)*(?:tps|wps|tgs|tokps|toksec)(?:_{_SCOPE})*|{TOKENS}_throughput"),
    ("samples_per_s", rf"(?:{_SCOPE}_)*(?:{SAMPLES}(?:_{_SCOPE})?_(?:per_)?{SECOND}|ips|sps)(?:_{_SCOPE})*"),
    (
        "step_time_s",
        r"(?:per_)?(?:step|iter|iteration|it|batch|update)_?(?:time|timing|duration|latency|cost|d?t)|dt|bt|b_time|time_b",
    ),
    ("step_time_s", rf"(?:elapsed_)?(?:time|timing|t|{SECOND}|ms|timing_s)_(?:per_)?{STEPS}"),
    ("steps_per_s", rf"(?:{_SCOPE}_)*{STEPS}_(?:per_)?{SECOND}|ups"),
    ("memory_gib", rf"{_PEAK}(?:active_)?{_MEMORY}(?:_(?:max|peak))?(?:_(?:active|used|usage))?"),
    ("memory_gib", rf"(?:peak|max)_{_MEMORY}_alloc(?:ated)?"),
    ("memory_gib", rf"{_PEAK}(?:{_MEMORY}_(?:max_)?alloc(?:ated)?|allocated_{_MEMORY})"),
    ("memory_gib", rf"{_PEAK}(?:{_MEMORY}_(?:max_)?reserved|reserved_{_MEMORY})"),
    ("memory_gib", "|".join(BARE_MEMORY)),
    ("mfu", r"(?:(?:bf16|fp16|fp8|throughput|device)_)*mfu"),
    (
        "memory_free_gib",
        rf"(?:gpu_|cuda_)?(?:(?:free|avail(?:able)?)_{_MEMORY}|{_MEMORY}_(?:free|avail(?:able)?))|gb_free",
    ),
    ("data_time_s", rf"(?:time_)?(?:data(?:_?(?:load(?:er|ing)?|wait|fetch))?|reader)(?:_{_TIMER})?"),
    ("forward_time_s", rf"(?:forward|fwd)(?:_{_TIMER})?|time_(?:forward|fwd)"),
    ("backward_time_s", rf"(?:backward|bwd)(?:_{_TIMER})?|time_(?:backward|bwd)"),
    ("optimizer_time_s", rf"opt(?:im(?:izer)?)?(?:_step)?_{_TIMER}|time_optim(?:izer)?"),
    ("compute_time_s", rf"compute_{_TIMER}|updt"),  # those three together
    ("generation_time_s", rf"(?:gen|generation|rollout)_{_TIMER}|timing_s_gen"),
    ("reward", r"rewards?|(?:total|cumulative|ep|episode|episodic|critic|objective_rlhf)_rewards?|(?:rollout_)?ep_rew"),
    ("reward", r"critic_score|objective_scores|reward_score|(?:(?:ep|episode|episodic)_)?return"),
    ("kl", r"(?:(?:objective|critic|actor|policy)_)?kl(?:_div(?:ergence)?)?|actor_kl_loss|actor_reward_kl_penalty"),
    ("kl", r"(?:actor_)?ppo_kl|policy_approxkl"),  # from the last update's policy, where the others are from the first
    ("entropy", r"(?:(?:actor|policy|token)_)?entropy|actor_entropy_loss"),
    ("entropy", r"objective_entropy"),
    ("response_length", r"(?:responses?|completions?)_(?:len|length|tokens)"),
    ("global_batch_size", r"global_batch_size|gbs"),
    ("batch_size", r"batch_?size|bs"),
    ("seq_len", r"(?:actual_)?seq(?:uence)?_?len(?:gth)?|ctx(?:_len)?|context_len(?:gth)?"),
    ("elapsed", r"elapsed(?:_?time)?|time_elapsed|(?:total|wall|cumulative)_time|time_total|wall(?:_?clock)?|runtime"),
    ("time", r"time|t"),  # of a step or since the start: only later lines can tell
    ("time", r"took|(?:cost|used|total_used)_time|time_(?:cost|used|taken|spent|consum\w+)|duration"),
    (
        "global_step",
        r"(?:global|opt|update|acc|accumulated)_?(?:steps?|iter(?:ation)?)|num_updates|g_?step|total_(?:step|it|iter)",
    ),
    ("step", r"step|步数?|训练次数"),
    ("step", r"iter|iteration|itr|it|update|迭代(?:次数)?"),
    ("step", r"steps|iters|iterations|updates|s|(?:step|iter)_(?:num|no|id|idx|count)|(?:n|num)_(?:step|iter)"),
    ("batch", r"(?:mini_?)?batch(?:es)?(?:_(?:idx|id|num|no|index))?|(?:local|inner|epoch)_step|i|idx|批次"),
    ("epoch", r"epoch|epochs|ep|epo|e|epoch_(?:num|no|id|idx)|轮次?"),
    ("epoch", r"episode|round"),
    ("total", r"(?:total|max)_(?:steps|iters|iterations)"),
    ("planned_steps", r"planned_steps"),  # the total, on a line of its own
    ("sum", rf"{_TOTAL}|sum"),  # of the loss's parts, on a line that has some
)

# Names that are open-ended, and so count only if none of their words is in NOT_MEASURED.
OPEN_METRICS = (
    ("lr", rf"\w+_{_LR}\d?|{_LR}_\w+"),
    ("grad_norm", r"\w+_grad(?:ient)?_norm"),
    ("loss_part", r"\w*loss(?:es)?\d*(?:_\w+)?|xent|nll|ce|cost|objective|mse|l|l_\w+"),
)
NOT_MEASURED = _words(
    "best worst min max lowest minimum maximum prev previous old initial init final base peak warmup target baseline "
    "expected std var delta diff change trend improvement ratio weight weights coef coeff coefficient lambda alpha "
    "beta gamma factor mult multiplier scale scaled scaler scaling window threshold clip clipped decay ppl perplexity "
    "bpb time count tokens mask_ratio chunk type fn freq interval patience spike steps epochs"
)
# Parts of a loss that are never the whole of it.
MINOR_PARTS = _words("z zloss aux auxiliary balancing balance lb router moe reg regularization kl entropy mtp wd")

# Before any loss, these words show that a line is about something other than a step of training.
NOT_PROGRESS = _words(
    "saving saved save checkpoint ckpt loading loaded resuming resumed restored restoring best improved improve "
    "decreased skipping skipped overflow wandb namespace config configuration args arguments hyperparameters hparams "
    "writing scanning downloading tokenizing caching generating reducing stopping"
)
# Fields of the summary of a whole run.
SUMMARY_FIELDS = _words("train_runtime total_flos train_samples_per_second train_steps_per_second")
# Fields that are chosen rather than measured.
SETTINGS = _words(
    "seed epochs num_epochs max_epochs n_epochs num_train_epochs num_workers workers warmup warmup_steps warmup_epochs "
    "log_interval save_interval eval_interval logging_steps save_steps eval_steps print_freq dropout hidden_size "
    "num_classes num_layers patience world_size loss_weight step_size base_lr"
)
# Keys of an n/N that is not the place in an epoch.
NOT_COUNTERS = _words("fold trial run stage phase rank gpu node acc accuracy correct seed task shard layer mem memory")
# Titles of progress bars that count steps of training.
TRAINING_BARS = TRAINING | _words("steps step iter iteration iterations epoch batch batches finetuning pretraining")
# And of those that do not, though they may print a speed.
SAMPLING_BARS = _words("prompts generating sampling inference predicting decoding")
