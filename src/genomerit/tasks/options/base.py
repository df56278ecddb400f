"""How an option is declared and parsed, and the options that every verb takes."""

import csv
import inspect
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, FrozenInstanceError, dataclass, field, fields
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from genomerit.errors import InputError, did_you_mean

Verb = TypeVar("Verb", bound=Callable[..., Any])


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def names(value: Any) -> tuple[str, ...]:
    """From a list, or from text separated by commas."""
    if isinstance(value, str):
        value = next(csv.reader([value], skipinitialspace=True), [])
    listed = (str(own).strip() for own in (value if isinstance(value, Iterable) else [value]))
    return tuple(dict.fromkeys(filter(None, listed)))


def whole(least: int) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        if not (isinstance(value, numbers.Integral) or str(value).isdecimal()) or int(value) < least:
            raise ValueError(f"It must be a whole number, {least} or more.")
        return int(value)

    return parse


def between(low: float, high: float = math.inf, *, ends: bool = True) -> Callable[[Any], float]:
    def parse(value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not (low <= number <= high if ends else low < number < high) or math.isinf(number):
            limits = (
                f"{'of at least' if ends else 'above'} {low:g}" if math.isinf(high) else f"between {low:g} and {high:g}"
            )
            raise ValueError(f"It must be a number {limits}.")
        return number

    return parse


def several_between(low: float, high: float = math.inf, *, ends: bool = True) -> Callable[[Any], tuple[float, ...]]:
    """From one number, a list, or text separated by commas."""

    def parse(value: Any) -> tuple[float, ...]:
        listed = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
        if not (parsed := tuple(map(between(low, high, ends=ends), listed))):
            raise ValueError("Give at least one number.")
        return parsed

    return parse


def one_of(*choices: str) -> Callable[[Any], str]:
    def parse(value: Any) -> str:
        if value not in choices:
            raise ValueError(did_you_mean(str(value), choices))
        return str(value)

    return parse


def as_given(value: Any) -> Any:
    return value


class Repeated(tuple[str, ...]):
    """The values of a flag that was given several times."""


def alternatives(value: Any) -> tuple[Any, ...]:
    """For an option that may be repeated, each time with a whole value."""
    return value if isinstance(value, tuple) else tuple(value) if isinstance(value, list) else (value,)


def path(value: Any) -> Path:
    return Path(value).expanduser()


def option(default: Any, parse: Callable[[Any], Any], metavar: str, text: str, required: bool = False) -> Any:
    """`required` is for the command line only: from Python, results need not be written."""
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": text, "required": required})


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _Group:
    """Every subclass is a frozen dataclass. They share these methods: compiling each its own would slow every start."""

    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

    def __init_subclass__(cls) -> None:
        dataclass(init=False, repr=False, eq=False, kw_only=True)(cls)

    def __init__(self, **given: Any) -> None:
        vars(self).update({own.name: given.pop(own.name, own.default) for own in fields(self)})
        if given:
            raise TypeError(f"{type(self).__name__} has no option {', '.join(given)}.")

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(name)

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(**{vars(self)})"


class Options(_Group):
    """What every verb takes. A verb's own options inherit these and the groups that apply to it."""

    writes_folder: ClassVar[bool] = True
    """False for a verb whose `out` is a file, or that has none."""

    out: Path | None = option(None, path, "DIR", "The folder for the results.", required=True)
    threads: int | None = option(None, whole(1), "N", "Default: the cores that this process may use.")
    seed: int = option(1, whole(0), "N", "Where random numbers start.")
    quiet: bool = option(False, bool, "", "Show only errors.")

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """None stands for an option that was not given."""
        known, values = {own.name: own for own in fields(cls)}, {}
        for name, value in given.items():
            if name not in known:
                raise InputError(f"There is no option {name!r}. {did_you_mean(name, known)}")
            try:
                if isinstance(value, str) and known[name].metadata["parse"] is bool:
                    raise ValueError("It must be True or False.")
                if value is not None:
                    values[name] = known[name].metadata["parse"](value)
            except (TypeError, ValueError, csv.Error) as error:
                raise InputError(f"{flag_of(name)} cannot be {value!r}. {error}") from None
        return cls(**values)

    @classmethod
    def given_in(cls, options: "Options") -> dict[str, Any]:
        """This group's options that are set, apart from those that every verb takes."""
        own = sorted({field.name for field in fields(cls)} - {field.name for field in fields(Options)})
        return {name: value for name in own if (value := getattr(options, name)) is not None and value is not False}

    @classmethod
    def listed(cls) -> list[Field[Any]]:
        """The most particular first."""
        order = [name for group in cls.__mro__ for name in inspect.get_annotations(group)]
        return sorted(fields(cls), key=lambda own: order.index(own.name))

    @classmethod
    def documents(cls, verb: Verb) -> Verb:
        """Add these options to a verb's docstring."""
        lines = [f"    {own.name}={own.default!r}: {own.metadata['help']}" for own in cls.listed()]
        verb.__doc__ = "\n".join([inspect.cleandoc(verb.__doc__ or ""), "", "Options:", *lines])
        return verb
