"""How people say that they are saving or resuming, in their own words. Most frameworks' lines fit these rows too."""

from alerter.parsing.format import Format
from alerter.parsing.frameworks.rows import (
    any_case,
    resume,
    save_failed,
    save_skipped,
    saved,
    saved_best,
    saving,
    saving_in_background,
)

_CHECKPOINT = r"(?:check ?points?|ckpts?|snapshots?)"
_STATE = rf"(?:{_CHECKPOINT}|models?|weights|states?|state_dict|adapters?|networks?|params|parameters|optimizer)"
_FILE = r"\S*(?:\.(?:pth|pt|ckpt|safetensors|h5|keras|pdparams)\b|(?:checkpoint|ckpt)[-_]?\d)"
_WORDS = r"(?:(?!for |of |from |on )[\w+'()-]+:? ){0,4}?"  # saving [the new best] model
_PLACE = r"(?:(?:at |@ )?(?:step|iter|iteration|epoch) \d+)"
_THING = rf"(?:{_WORDS}(?:{_STATE}(?![\w/-])|best\b)|(?:{_PLACE} )?(?:(?:to|at|as|in|into|->|→):? )?{_FILE})"
_SAVE = rf"(?:{_STATE} sav(?:e|ing)|sav(?:e|ing) {_WORDS}{_STATE}|checkpointing)"  # as a noun

_OTHER_THING = (
    r"(?:config\w*|tokeni[sz]er|vocab\w*|results?|predictions?|images?|plots?|figures?|curves?|samples?|logs?|metrics"
    r"|cache\w*|features|embeddings|data(?:set)?|summary|graph|card|outputs?|args|arguments|architecture|stats|profile)"
)
_SAVES_OTHER_THING = (
    rf"\b(?:sav|writ|wrote|stor|dump)\w* (?:(?!and |to |at )\w+ ){{0,2}}{_OTHER_THING}\b(?![/_-])"
    rf"|(?<!and )\b{_OTHER_THING} (?:file )?saved|\.(?:png|jpg|pdf|csv|txt|ya?ml|html|json|jinja|onnx)\b"
)
_MENTIONS_SAVING = (
    r"\b(?:will|would|be|not|no|never|skip\w*|without|every|if|should|disabl\w+|when|before|after)"
    r" (?:\w+ ){0,2}(?:sav|writ|stor|dump)|\bsav\w+ (?:\w+ ){0,2}(?:every|disabled|skipped|interval|is not)\b"
    r"|\b(?:load|restor|resum|remov|delet|found|using)\w* [\w ]{0,24}saved|\bwas saved with|\bfor restoring"
)
_NO_SAVE = rf"(?i){_SAVES_OTHER_THING}|{_MENTIONS_SAVING}"
_A_SETTING = r"\b(?:true|false|none)\s*$|\b(?:dir\w*|folder|path|freq\w*|steps|epochs|only)\s*[:=]"

_SAVES = (
    save_failed(
        *any_case("to save", "t save", "to write", "t write", "saving", "save failed", "checkpointing failed"),
        regex=rf"(?i)\b(?:(?:failed|unable) to|could ?n[o']t|can ?not) (?:save|write) {_THING}"
        rf"|\b(?:error|exception|failure|failed)(?: occurred)? (?:(?:while|when|during|in|on) )?saving {_THING}"
        rf"|\b{_SAVE} (?:{_PLACE} )?(?:has )?failed",
        unless=rf"(?i){_SAVES_OTHER_THING}",
    ),
    save_skipped(
        *any_case("not improve", "t improve", "no improvement"),
        regex=r"(?i)(?:(?P<monitored>(?:val|eval|dev|test)[\w/]*(?: (?:loss|acc\w*))?) (?:did|has) ?n[o']t improve"
        r"|n[o']t improve|no improvement).{0,60}\b(?:not sav|skip\w* (?:the )?(?:sav|check))",
    ),
    saving_in_background(
        *any_case("async"),
        regex=rf"(?i)\b(?:start|schedul|queu|launch)(?:ed|ing) (?:an? )?async\w* (?:{_CHECKPOINT}|save)\b(?!\w)",
        unless=r"(?i)\b(?:worker|thread|process|manager)\b",
    ),
    saved(
        *any_case("saving", "save ", "checkpointing ", "writing"),
        regex=rf"(?i)\b(?:finished|done|completed?) (?:saving|writing) {_THING}"
        rf"|\b{_SAVE}[ .]{{1,5}}(?:is )?(?:done|completed?|finished|took|success\w*)\b",
        unless=_NO_SAVE,
    ),
    saved(
        *any_case("saved", "wrote", "written", "stored", "dumped"),
        regex=rf"(?i)\b(?:saved|wrote|stored|dumped):? {_THING}|\b{_STATE}\W? (?:\S+ ){{0,4}}?(?:saved|written)\b"
        rf"|(?<!\S){_FILE}\S* (?:is |has been )?saved\b",
        unless=_NO_SAVE,
    ),
    saved_best(*any_case("saved"), regex=r"(?i)\b(?:new best|improved)\b.{0,60}\bsaved\b", unless=_NO_SAVE),
    saved(
        *any_case("ckpt @", "checkpoint @", "checkpointed"),
        regex=r"(?i)\b(?:ckpt|checkpoint) @ ?(?:step )?\d|\bcheckpointed (?:at|to|step)",
        unless=r"(?i)\b(?:load|resum|restor)",
    ),
    saved(  # no verb at all: `checkpoint: out/step_500.pt`, `[ckpt] step 500 -> 500.pt`
        *any_case("checkpoint: ", "checkpoint] ", "ckpt: ", "ckpt] "),
        regex=rf"(?i)(?<![\w-] )(?<![\w-]){_CHECKPOINT}[:\]] "
        rf"(?:{_PLACE} (?:->|→) {_FILE}|\S*(?:step|iter)[-_]?\d+\S*$)",
        unless=r"(?i)\b(?:load|resum|restor|remov|delet|found|init|eval)",
    ),
    saved("保存", regex=r"(?:模型|权重|检查点).{0,8}(?:已保存|保存(?:成功|完成))|已保存.{0,8}(?:模型|权重|检查点)"),
    saving("保存", regex=r"保存.{0,4}(?:模型|权重|检查点)", unless="将|不|每|路径|目录|失败"),
    saving(
        *any_case("saving", "writing", "storing", "dumping"),
        regex=rf"(?i)\b(?:saving|writing|storing|dumping):? {_THING}|\bsaving {_PLACE}"
        rf"|(?:(?<!\S){_FILE}\S* )?\bsaving ?\.\.+$|\b(?:best|improved)\b.{{0,60}}\bsaving\W*$",
        unless=_NO_SAVE,
    ),
    saving(
        *any_case("save ", "creating checkpoint", "checkpointing at", "checkpointing to"),
        regex=rf"(?i)(?<![\w-])(?<!to )save (?:(?:the|to|best|last|latest|new|final) ){{0,3}}(?:{_STATE}\b|{_FILE})"
        r"|\bcreating checkpoint\b(?! (?:dir|folder|manager))|(?<![a-z] )\bcheckpointing (?:at|to) ",
        unless=rf"{_NO_SAVE}|{_A_SETTING}",
    ),
)

_RESUMES = (
    resume(
        *any_case("resum", "restoring", "restored", "continuing", "restarting from"),
        regex=r"(?i)\b(?:resum(?:ing|ed|e)|restarting|continuing training) (?:\w+ ){0,2}(?:from|at) (?!scratch)\S"
        rf"|\b(?:resum|restor)(?:ing|ed) {_WORDS}(?:{_CHECKPOINT}|training)\b|\bcontinuing from (?:step|epoch|iter)",
        unless=r"(?i)\b(?:not?|cannot|unable|failed|if|will|none|false|null|download\w*|best|logging)\b|\bto resume",
    ),
    resume(
        *any_case("loaded", "loading checkpoint", "loading a checkpoint", "loading from checkpoint"),
        regex=rf"(?i)\bloaded {_WORDS}{_CHECKPOINT}\b|\b{_CHECKPOINT} loaded|\bloading (?:from |a )?checkpoint\b",
        unless=r"(?i)\b(?:not?|none|failed|error|will|shards|best)\b|pre-?trained|metadata|@ 0 updates",
    ),
)

CHECKPOINTS = Format(name="checkpoints", signatures=(*_SAVES, *_RESUMES))
