"""The whole config, read and checked."""

import os
import re
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

from msgspec import Meta, field

from alerter.actions.settings import ActionSettings
from alerter.config import locations
from alerter.config.convert import Converter
from alerter.config.document import ConfigError, Node, normalise, read_document, read_text, unknown_name
from alerter.config.plugins import Plugins
from alerter.config.rules import choose_rules, with_parsed_metric
from alerter.config.watch import Watch, WatchSettings
from alerter.monitor.policy import Policy
from alerter.notify.heartbeat import HeartbeatSettings
from alerter.notify.routing import HEALTH_RULE
from alerter.notify.settings import NotifySettings
from alerter.parsing.custom import FormatSettings
from alerter.parsing.reader import Dialect
from alerter.settings import Regex, Sensitivity
from alerter.sinks.protocol import Sink
from alerter.tailing.discovery import covers

_WEBHOOK_VARIABLE = "SLACK_WEBHOOK_URL"


class FileSettings(NotifySettings, frozen=True, kw_only=True):
    """The top-level keys. A Node is read later, when what it means is known."""

    state_dir: Path = field(default_factory=locations.default_state_dir)
    watch: Node | None = None
    sensitivity: Sensitivity = Sensitivity.NORMAL
    rules: Node | None = None
    formats: Node | None = None
    ignore_lines: list[Regex] = []
    plugins: list[Node] = []
    sinks: Node | None = None
    heartbeat: Node | None = None
    actions: list[ActionSettings] = []
    actions_per_hour: Annotated[int, Meta(ge=1)] = 10  # more than a user's jobs hang, unless the cluster is at fault


class Config:
    """Reading it needs no secret: `sinks` and `heartbeat` are read when they are asked for."""

    def __init__(self, file: Path | None, paths: Sequence[str] = ()) -> None:
        """`paths` are watched besides what the file names. With nothing named at all, the user's Slurm jobs are."""
        self.file = file
        self._root = _root(file)
        self._converter = Converter(os.environ)
        self.settings = self._converter.struct(self._root, FileSettings)
        self._formats = self._converter.struct(_with_aliases_nested(self._root.at("formats")), FormatSettings)
        self.plugins = Plugins()
        for plugin in self.settings.plugins:
            self.plugins.add_file(self._converter.value(plugin, Path), plugin)

        self._dialect = cache(lambda: Dialect(self.plugins.formats, self._formats))
        self.rule_names = {HEALTH_RULE}
        self.fallback = self._watch(WatchSettings(slurm=["me"]), self._root.with_value(None))
        self.watches = [self._read_watch(node) for node in self._root.at("watch").items()]
        for path in paths:
            self.watches.append(Watch(WatchSettings(path=Path(path).expanduser().absolute()), self.fallback.policy))
        self.has_no_watches = not self.watches
        self.watches = self.watches or [self.fallback]

        self._sink_nodes = self._root.at("sinks").entries() or self._default_sinks()
        self._check_routes()

    @property
    def notify(self) -> NotifySettings:
        return self.settings

    @property
    def secrets(self) -> Collection[str]:
        return self._converter.secrets

    @property
    def variables(self) -> Collection[str]:
        """The environment variables that reading it has needed."""
        return self._converter.variables

    def watch_for(self, path: str) -> Watch:
        """The watch that covers a log, or else one with the top-level settings."""
        return self.covering(path) or self.fallback

    def covering(self, path: str) -> Watch | None:
        return next((watch for watch in self.watches if watch.pattern and covers(watch.pattern, path)), None)

    def watch_by_id(self, watch_id: str) -> Watch | None:
        return next((watch for watch in self.watches if watch.id == watch_id), None)

    def sinks(self) -> dict[str, Sink]:
        return {name: self._read_sink(node) for name, node in self._sink_nodes.items()}

    def heartbeat(self) -> HeartbeatSettings | None:
        node = self.settings.heartbeat
        return self._converter.struct(node, HeartbeatSettings) if node else None

    def _read_watch(self, node: Node) -> Watch:
        entry = node.with_value({"path": node}) if isinstance(node.value, str) else node
        return self._watch(self._converter.struct(entry, WatchSettings), entry)

    def _watch(self, settings: WatchSettings, node: Node) -> Watch:
        layers = [layer for layer in (self.settings.rules, settings.rules) if layer]
        sensitivity = settings.sensitivity or self.settings.sensitivity
        specs = choose_rules(layers, sensitivity, self.plugins, self._converter)
        self.rule_names |= {spec.name for spec in specs}
        self._check_names(node.at("expect"), "rule", [spec.name for spec in specs])
        policy = Policy(
            [with_parsed_metric(spec, self._dialect) for spec in specs if spec.settings.enabled],
            formats=self.plugins.formats,
            format_settings=self._formats,
            ignore_lines=[*self.settings.ignore_lines, *settings.ignore_lines],
            expect=settings.expect,
            labels=settings.labels,
            training=settings.training,
            inspect=settings.inspect,
        )
        return Watch(settings, policy)

    def _default_sinks(self) -> dict[str, Node]:
        text = self._root.with_value
        sinks = {"console": text({"type": text("console")})}
        if os.environ.get(_WEBHOOK_VARIABLE):
            slack = text({"type": text("slack"), "webhook_url": text(f"${{{_WEBHOOK_VARIABLE}}}")})
            sinks["slack"] = Node(slack.value, Path(f"${_WEBHOOK_VARIABLE}"), 0)
        return sinks

    def _read_sink(self, node: Node) -> Sink:
        keys = {"type": node} if isinstance(node.value, str) else node.keys()  # `terminal: console`
        if "type" not in keys:
            raise node.error(f"`type` is missing; choose from {', '.join(self.plugins.sink_names)}")
        type_node = keys.pop("type")
        name = self._converter.value(type_node, str)
        if not (sink := self.plugins.sink(normalise(name))):
            raise type_node.error(unknown_name("sink type", name, self.plugins.sink_names))
        settings = self._converter.struct(node.with_value(keys), sink.Settings)
        try:
            return sink(settings)
        except (Exception, SystemExit) as error:  # a missing extra, or a plugin's own objection
            raise node.error(str(error) or type(error).__name__) from None

    def _check_routes(self) -> None:
        if isinstance((digest := self._root.at("digest")).value, dict):
            self._check_names(digest.at("to"), "sink", self._sink_nodes)
        for route in self._root.at("routes").items():
            self._check_names(route.at("to"), "sink", self._sink_nodes)
        for entry in (*self._root.at("routes").items(), *self._root.at("actions").items()):
            for key in ("rules", "rule"):
                self._check_names(entry.at(key), "rule", self.rule_names)

    def _check_names(self, node: Node, what: str, known: Collection[str]) -> None:
        for item in node.items():
            if (name := self._converter.value(item, str)) not in known:
                raise item.error(unknown_name(what, name, known))


def state_dir_of(file: Path | None) -> Path:
    """Just that one key, so that `status` and `silence` work whatever else is wrong or unset."""
    try:
        node = _root(file).at("state_dir")
    except ConfigError:
        if not file:
            raise
        line = re.search(r"""^state_dir: +['"]?(.*?)['"]?(?: +#.*)? *$""", read_text(file), re.MULTILINE)
        node = Node(line[1] if line else None, file, 0, "state_dir")
    folder: Path = Converter(os.environ).value(node, Path) if node.value else locations.default_state_dir()
    return folder


def _with_aliases_nested(formats: Node) -> Node:
    """`my_xent: loss` may stand right under `formats`."""
    loose = {key: node for key, node in formats.entries().items() if isinstance(node.value, str)}
    loose = {key: node for key, node in loose.items() if normalise(key) not in FormatSettings.__struct_fields__}
    rest = formats.with_value({key: node for key, node in formats.entries().items() if key not in loose})
    return rest.with_value(rest.keys() | {"aliases": rest.with_value(loose | rest.at("aliases").entries())})


def _root(file: Path | None) -> Node:
    return read_document(file) if file else Node(None, Path("config"), 0)
