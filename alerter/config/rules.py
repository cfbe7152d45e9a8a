"""Turns `rules:`, at the top level and in one watch, into the rules that judge that watch's runs."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from alerter.config.convert import Converter
from alerter.config.document import ConfigError, Node, normalise, unknown_name
from alerter.config.plugins import Plugins
from alerter.model import Sample
from alerter.monitor.policy import RuleSpec, needs_settings
from alerter.notify.routing import HEALTH_RULE
from alerter.parsing.reader import Dialect, Parser
from alerter.rules.protocol import Rule
from alerter.settings import Sensitivity

_PROBE = 2.5  # a value to parse; a name whose value the parser converts, as from milliseconds, is kept


def choose_rules(
    layers: Sequence[Node], sensitivity: Sensitivity, plugins: Plugins, converter: Converter
) -> list[RuleSpec]:
    """Every rule that has the settings that it needs, enabled or not. Later layers override earlier ones by key."""
    named = _overlay(layers, plugins)
    specs = [
        RuleSpec(name, rule, rule.Settings(sensitivity=sensitivity))
        for name, rule in plugins.rules.items()
        if name not in named and not needs_settings(rule)
    ]
    for name, node in named.items():
        keys = {"sensitivity": node.with_value(sensitivity.value)} | node.entries()
        rule = _type_of(name, node, keys.pop("type", None), plugins, converter)
        specs.append(RuleSpec(name, rule, converter.struct(node.with_value(keys), rule.Settings)))
    order = list(plugins.rules)  # tuning a rule must not change the order in which rules run
    return sorted(specs, key=lambda spec: order.index(spec.name) if spec.name in order else len(order))


def with_parsed_metric(spec: RuleSpec, dialect: Callable[[], Dialect]) -> RuleSpec:
    """People name a metric as their log prints it: `val_loss`, `train/Acc`. Rules know it as the parser does."""
    written = getattr(spec.settings, "metric", None)
    if not isinstance(written, str) or written == "loss":
        return spec
    for report in (f"step 1 | loss: 1 | {written}: {_PROBE}\n", f"step 1 | {written}: {_PROBE}\n"):
        samples = [record for record in Parser(dialect()).feed(report.encode()) if isinstance(record, Sample)]
        if name := next((name for each in samples for name, value in each.metrics.items() if value == _PROBE), None):
            return replace(spec, settings=replace(spec.settings, metric=name))
    return spec


def _overlay(layers: Sequence[Node], plugins: Plugins) -> dict[str, Node]:
    named: dict[str, Node] = {}
    for layer in layers:
        for written, node in layer.entries().items():
            name = normalise(written) if normalise(written) in plugins.rules else written
            keys = {"enabled": node} if isinstance(node.value, str) else node.keys()  # `loss_spike: off`
            named[name] = node.with_value(named[name].entries() | keys if name in named else keys)
    return named


def _type_of(name: str, node: Node, given: Node | None, plugins: Plugins, converter: Converter) -> type[Rule]:
    if given:
        kind = converter.value(given, str)
        if normalise(kind) not in plugins.rules:
            raise given.error(unknown_name("rule type", kind, plugins.rules))
        return plugins.rules[normalise(kind)]
    if name == HEALTH_RULE:
        raise node.error("has no settings: it is always on, and `alerter silence --rule daemon_health` quiets it")
    if name not in plugins.rules:
        cause = f"{unknown_name('rule', name, plugins.rules)} (a rule of your own needs a `type`)"
        raise ConfigError(node.file, node.line, cause)
    return plugins.rules[name]
