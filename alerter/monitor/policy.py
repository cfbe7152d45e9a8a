"""How the runs of one watch are judged."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property

import msgspec
from msgspec import Struct

from alerter.model import Traits
from alerter.parsing.custom import FormatSettings
from alerter.parsing.dialect import Dialect
from alerter.parsing.format import Format
from alerter.rules import built_in
from alerter.rules.protocol import Relations, Rule, RuleSettings
from alerter.settings import Regex


class RuleSpec(Struct, frozen=True):
    """An enabled rule, under the name that its incidents carry."""

    name: str
    rule: type[Rule]
    settings: RuleSettings


class Policy:
    """Shared by the runs of a watch, and never changed. Without `rules`, every built-in one is on."""

    def __init__(
        self,
        rules: Sequence[RuleSpec] | None = None,
        *,
        formats: Sequence[Format] = (),
        format_settings: FormatSettings | None = None,
        ignore_lines: Sequence[str] = (),
        expect: Collection[str] = (),
        labels: Mapping[str, str] | None = None,
        training: bool = False,
        inspect: bool = False,
    ) -> None:
        self.rules = _default_rules() if rules is None else list(rules)
        self._kinds = built_in() | {spec.name: spec.rule for spec in self.rules}
        self.expect = frozenset({*expect, *(name for rule in expect for name in self.relations(rule).precursors)})
        self.labels = dict(labels or {})
        self.training = training
        self.inspect = inspect  # somebody answers the monitor's requests for a look at the run's processes
        self._by_hook: dict[str, list[str]] = {}
        self._formats = formats
        self._format_settings = format_settings or FormatSettings()
        self.ignore_lines = ignore_lines

    @cached_property
    def judging_order(self) -> list[RuleSpec]:
        """A rule that looks across launches learns of a death when others do, and must be open to absorb theirs."""
        return sorted(self.rules, key=lambda spec: not self.relations(spec.name).outlives_launch)

    @cached_property
    def dialect(self) -> Dialect:
        patterns = [pattern for spec in self.rules for pattern in _line_patterns(spec)]
        return Dialect(self._formats, self._format_settings, self.ignore_lines, patterns)

    def having(self, hook: str) -> list[str]:
        """The rules that define this hook."""
        if hook not in self._by_hook:
            default = getattr(Rule, hook)
            self._by_hook[hook] = [spec.name for spec in self.judging_order if getattr(spec.rule, hook) is not default]
        return self._by_hook[hook]

    def relations(self, rule: str) -> Relations:
        relations = self._kinds.get(rule, Rule).relations
        return relations if isinstance(relations, Relations) else Rule.relations  # a plugin may use the name otherwise

    def traits(self, rule: str) -> Traits:
        traits = self._kinds.get(rule, Rule).traits
        return traits if isinstance(traits, Traits) else Rule.traits


def needs_settings(rule: type[Rule]) -> bool:
    """Such a rule is on only where the config makes one from it."""
    return any(field.required for field in msgspec.structs.fields(rule.Settings))


def _default_rules() -> list[RuleSpec]:
    return [RuleSpec(name, rule, rule.Settings()) for name, rule in built_in().items() if not needs_settings(rule)]


def _line_patterns(spec: RuleSpec) -> tuple[str, ...]:
    """A setting called `regex` asks for its lines only if it is declared a Regex, which the config has checked."""
    fields = msgspec.structs.fields(spec.settings)
    is_declared = any(field.name == "regex" and field.type in (Regex, Regex | None) for field in fields)
    regex = getattr(spec.settings, "regex", None)
    return (regex,) if is_declared and regex else ()
