"""What a config field declares: the values that it takes, its default, and what it has a bearing on."""

import copy
import dataclasses
import math
from collections.abc import Callable, Mapping
from numbers import Real
from os import PathLike
from typing import Any, Literal, NamedTuple

# What a key shapes. A run's identity follows from this.
#   data      which table or stations are read.
#   weights   the weights that an epoch ends with, or the epoch that is kept.
#   length    only how long training goes on, so a run continues under a larger value.
#   scores    the final scores of given weights.
#   nothing   no weight and no score.
Shapes = Literal["data", "weights", "length", "scores", "nothing"]
REQUIRED: Any = ...
LARGEST_WHOLE = 2**31 - 1


class Rule(NamedTuple):
    """A test of a value, and the words that finish "KEY must be ..."."""

    holds: Callable[[Any], bool]
    words: str


class Setting(NamedTuple):
    rule: Rule
    default: Any
    shapes: Shapes
    recipe: bool  # it belongs to the model, so another model brings its own value
    budget: bool  # it limits training, so the models of a comparison share it


def setting(rule: Rule, default: Any, shapes: Shapes, *, recipe: bool = False, budget: bool = False) -> Any:
    """A field of a config section. The arguments are those of `Setting`."""
    declared = Setting(rule, default, shapes, recipe, budget)
    return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata={"setting": declared})


def section(kind: type) -> Any:
    """A field that holds the section `kind`."""
    return dataclasses.field(default_factory=kind, metadata={"section": kind})


def one_of(*choices: Any) -> Rule:
    """A value equal to one of `choices` and of its type, so that 0 is not taken for False."""

    def holds(value: Any) -> bool:
        return any(isinstance(value, type(choice)) and value == choice for choice in choices)

    return Rule(holds, "one of " + ", ".join(map(repr, choices)))


def list_of(rule: Rule) -> Rule:
    """A list or tuple whose items all follow `rule`."""

    def holds(value: Any) -> bool:
        return isinstance(value, list | tuple) and all(map(rule.holds, value))

    return Rule(holds, f"a list, each {rule.words}")


def optional(rule: Rule) -> Rule:
    """None, or a value that follows `rule`."""
    return Rule(lambda value: value is None or rule.holds(value), rule.words)


def _is_whole(value: Any) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and 0 <= value <= LARGEST_WHOLE


ANY = Rule(lambda value: True, "anything")
TEXT = Rule(lambda value: isinstance(value, str | PathLike), "text")
FLAG = Rule(one_of(True, False, 0, 1).holds, "True or False")
NUMBER = Rule(lambda value: isinstance(value, Real) and not isinstance(value, bool), "a number")
WHOLE = Rule(_is_whole, "a whole number of 0 or more")
COUNT = Rule(lambda value: _is_whole(value) and value > 0, "a whole number of 1 or more")
POSITIVE = Rule(lambda value: NUMBER.holds(value) and 0 < value < math.inf, "a number above 0")
SHARE = Rule(lambda value: NUMBER.holds(value) and 0 <= value < 1, "a number from 0 to below 1")
CODE = Rule(lambda value: callable(value) or isinstance(value, str), "a class or function, or its name")
CODE_OR_NONE = optional(CODE)
DICT = Rule(lambda value: isinstance(value, Mapping), "a dict")  # its own keys are checked where it is used
