"""Parses the spaces that users state: as one would write them in Python, or as any release of Gym prints them."""

import math
import re
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.limits import MAX_SPACE_SIZE, check_size
from sb2jvm.policy.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

# Commas are dropped, since NumPy prints arrays without them.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[()\[\]:=]|[^\s,()\[\]:=]+""")
_CLOSING_BRACKETS = {"(": ")", "[": "]"}
_EXAMPLES = "Box(-1,1,(4,)), Box([-1,0],[2,3]), Discrete(3), MultiDiscrete([2,3]), Tuple(A,B) or Dict(a=A,b=B)"

_Parsed: TypeAlias = Space | str | list["_Parsed"]


def parse_space(text: str, option: Option | str, need_bounds: bool = False) -> Space:
    """Parses the space that a user gave to an option. `need_bounds` refuses early Gym's Box without bounds."""
    try:
        parser = _SpaceParser(text, need_bounds)
        space = _require_space(parser.parse_value())
        if parser.tokens:
            raise ValueError(f"{parser.tokens[0]!r} follows the space")
    except IndexError as error:
        raise Refusal(
            Message.from_parts(option, f" {text!r:.200} ends too soon. Write it like {_EXAMPLES}.")
        ) from error
    except (ValueError, RecursionError) as error:
        problem = f" {text!r:.200} is no space: {error}. Write it like {_EXAMPLES}."
        raise Refusal(Message.from_parts(option, problem)) from error
    return space


class _SpaceParser:
    def __init__(self, text: str, need_bounds: bool) -> None:
        self.tokens = deque(_TOKEN.findall(text))
        self._need_bounds = need_bounds

    def parse_value(self) -> _Parsed:
        """Parses the next value from the tokens: a space, a list of values, or a single token such as a number."""
        token = self.tokens.popleft()
        if token in _CLOSING_BRACKETS:
            return self._parse_arguments(_CLOSING_BRACKETS[token])[0]
        if token not in _SPACE_FACTORIES:
            if token in _CLOSING_BRACKETS.values() or (token[0].isupper() and self.tokens and self.tokens[0] == "("):
                raise ValueError(f"{token!r} is unknown here")
            return str(token)
        if self.tokens.popleft() != "(":
            raise ValueError(f"{token} lacks its brackets")
        values, named = self._parse_arguments(")")
        if not named and not any(values):
            raise ValueError(f"the {token} is empty")
        if token == "Box" and not named and all(str(value).isdigit() for value in values):
            if self._need_bounds:
                raise ValueError("the Box needs its bounds, as in Box(low, high, shape)")
            return Box.from_shape(_parse_sizes(values))
        try:
            return _SPACE_FACTORIES[token](*values, **named)
        except TypeError as error:
            raise ValueError(f"the {token} has the wrong arguments") from error

    def _parse_arguments(self, closing: str) -> tuple[list[_Parsed], dict[str, _Parsed]]:
        values: list[_Parsed] = []
        named: dict[str, _Parsed] = {}
        while self.tokens[0] != closing:
            if self.tokens[1] in (":", "="):
                key = self.tokens.popleft().strip("'\"")
                self.tokens.popleft()
                if key in named:
                    raise ValueError(f"{key} is given twice")
                named[key] = self.parse_value()
            else:
                values.append(self.parse_value())
        self.tokens.popleft()
        return values, named


def _require_space(value: object) -> Space:
    if not isinstance(value, Space):
        raise ValueError(f"{value!r:.50} stands where a space belongs")
    return value


def _parse_sizes(words: _Parsed) -> tuple[int, ...]:
    counts = tuple(int(word) for word in np.ravel(np.array(words)))
    if any(count < 1 for count in counts):
        raise ValueError("sizes must be positive")
    check_size("A stated space", sum(counts), MAX_SPACE_SIZE, "numbers")
    return counts


def _parse_shape(words: _Parsed) -> tuple[int, ...]:
    check_size("A stated space", math.prod(_parse_sizes(words)), MAX_SPACE_SIZE, "numbers")
    return _parse_sizes(words)


def _make_box(low: _Parsed, high: _Parsed, shape: _Parsed | None = None, dtype: str = "float32") -> Box:
    lower, upper = np.array(low, np.float64), np.array(high, np.float64)
    if shape is None and lower.ndim == upper.ndim == 0:
        raise ValueError("a Box with one number for each bound needs its shape")
    if not (lower <= upper).all():
        raise ValueError("a lower bound is above its upper bound")
    size = np.broadcast_shapes(lower.shape, upper.shape) if shape is None else _parse_shape(shape)
    if not (name := re.fullmatch(r"(?:np\.|numpy\.)?((?:float|u?int)\d+|bool)", dtype)):
        raise ValueError(f"{dtype} is no type of number")
    return Box.from_shape(size, lower, upper, name[1])


def _make_tuple(*parts: object) -> Tuple:
    if len(parts) == 1 and isinstance(parts[0], list):  # Python code writes Tuple((A, B)), and Gym prints Tuple(A, B).
        parts = tuple(parts[0])
    return Tuple(tuple(map(_require_space, parts)))


def _make_dict(**parts: object) -> Dict:
    return Dict({key: _require_space(part) for key, part in parts.items()})


_SPACE_FACTORIES: dict[str, Callable[..., Space]] = {
    "Box": _make_box,
    "Discrete": lambda n, start=0: Discrete(_parse_sizes([n])[0], int(start)),
    "MultiDiscrete": lambda nvec, start=(): MultiDiscrete(_parse_sizes(nvec), tuple(map(int, start))),
    "MultiBinary": lambda n: MultiBinary(_parse_shape(n)),
    "Tuple": _make_tuple,
    "Dict": _make_dict,
}
