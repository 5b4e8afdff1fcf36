"""The configuration's files as one, and the place in them that each value came from."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os.path import dirname, join, normpath
from typing import Any, NamedTuple

from routingplane.core.errors import Invalid
from rules.files.policy_file import errors_located
from rules.files.yaml_reader import read_tree
from rules.review.describe import series

Settings = dict[str, Any]
Reader = Callable[[str], bytes]
MAX_FILES = 100
VARIABLE = "os.environ/"
_LISTS = ("model_list", "credential_list")
_SETTINGS = ("router_settings", "litellm_settings")


class Place(NamedTuple):
    data: bytes
    filename: str
    path: str = ""

    def within(self, step: str | int) -> "Place":
        path = f"{self.path}[{step}]" if isinstance(step, int) else f"{self.path}.{step}".lstrip(".")
        return self._replace(path=path)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever is found wrong within is reported at this place's file and line."""
        with errors_located(self.data, self.filename):
            try:
                yield
            except Invalid as error:
                raise Invalid(error.message, self.path) from None
            except ValueError as error:
                raise Invalid(f"{error} (at {self.path}).", self.path) from None


class Value(NamedTuple):
    """A part of a file. Each method refuses a value of another shape, and takes a missing one as empty."""

    raw: Any
    place: Place

    def mapping(self) -> Settings:
        return dict(self._of(dict, "a mapping") or {})

    def entries(self) -> "list[Value]":
        return [Value(each, self.place.within(index)) for index, each in enumerate(self._of(list, "a list") or ())]

    def text(self) -> str:
        return self._of(str, "text") or ""

    def get(self, key: str) -> "Value":
        return Value(self.mapping().get(key), self.place.within(key))

    def pairs(self) -> "list[tuple[str, Value]]":
        return [(key, Value(each, self.place.within(key))) for key, each in self.mapping().items()]

    def require(self, key: str) -> str:
        if not (text := self.get(key).text()):
            with self.place.blamed():
                raise ValueError(f"Missing field `{key}`")
        return text

    def _of(self, kind: type, noun: str) -> Any:
        if self.raw is not None and not isinstance(self.raw, kind):
            with self.place.blamed():
                raise ValueError(f"Expected {noun}")
        return self.raw


class Notes:
    """One sentence for each matter, however many models it concerns."""

    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, sentence: str, name: str = "") -> None:
        """The sentence's first "{}" stands for all the names that it is added with."""
        self._names[sentence][name] = None

    def lines(self) -> list[str]:
        return [text if "" in names else text.replace("{}", series(names), 1) for text, names in self._names.items()]


class Config:
    """As in LiteLLM, an included file adds to the lists, and replaces each other section whole."""

    def __init__(self, data: bytes, filename: str, environment: Mapping[str, str], read: Reader | None) -> None:
        self.notes = Notes()
        self.lists: dict[str, list[Value]] = {name: [] for name in _LISTS}
        self._sections: dict[str, Value] = {}
        self._nothing = Value(None, Place(data, filename))
        self._read = {"environment_variables", "include"}
        for file in _files(data, filename, read):
            for name, section in file.pairs():
                if name in _LISTS:
                    self.lists[name] += section.entries()
                else:
                    self._sections[name] = section
        if not self.lists["model_list"]:
            raise Invalid(f"{filename} has no model_list, so it is not a LiteLLM configuration.")
        own = self._sections.get("environment_variables", self._nothing).mapping()
        self.environment = dict(environment)
        self.environment |= {name: text for name, value in own.items() if (text := self.resolved(value))}

    def resolved(self, value: Any) -> str:
        """The text of a value that may name a variable. It is empty if that variable is not set."""
        text = "" if value is None else str(value)
        return self.environment.get(text.removeprefix(VARIABLE), "").strip() if text.startswith(VARIABLE) else text

    def setting(self, name: str) -> Value:
        """From `router_settings`, else `litellm_settings`."""
        self._read.update(f"{section}.{name}" for section in _SETTINGS)
        found = (self._sections[section].get(name) for section in _SETTINGS if section in self._sections)
        return next((each for each in found if each.raw is not None), self._nothing)

    def note_unread(self) -> None:
        for name, section in self._sections.items():
            keys = [f"{name}.{key}" for key in section.raw] if isinstance(section.raw, dict) else [name]
            if section.raw and name not in self._read and (lost := [key for key in keys if key not in self._read]):
                self.notes.add(f"Not carried over: {', '.join(lost)}.")


def _files(data: bytes, filename: str, read: Reader | None) -> Iterator[Value]:
    waiting, seen = deque([(data, filename)]), {normpath(filename)}
    while waiting:
        data, filename = waiting.popleft()
        if not isinstance(tree := read_tree(data, filename), dict):
            raise Invalid(f"{filename} has no model_list, so it is not a LiteLLM configuration.")
        yield (file := Value(tree, Place(data, filename)))
        for entry in file.get("include").entries():
            if (path := normpath(join(dirname(filename), entry.text()))) in seen:
                continue
            seen.add(path)
            with entry.place.blamed():
                if read is None:
                    raise ValueError(f"{path} is included, but only one file was given")
                if len(seen) > MAX_FILES:
                    raise ValueError(f"There are more included files than the limit of {MAX_FILES}")
                waiting.append((read(path), path))
