"""Parses the spaces that users state: as one would write them in Python, or as any release of Gym prints them."""

import math
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from sb2jvm.errors import Message, Option, Refusal
from sb2jvm.limits import MAX_SPACE_SIZE, check_size
from sb2jvm.policy.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple

# Commas are dropped, since NumPy prints arrays without them.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[()\[\]:=]|[^\s,()\[\]:=]+""")
_CLOSING = {"(": ")", "[": "]"}
_EXAMPLES = "Box(-1,1,(4,)), Box([-1,0],[2,3]), Discrete(3), MultiDiscrete([2,3]), Tuple(A,B) or Dict(a=A,b=B)"


def parse_space(text: str, option: Option | str, need_bounds: bool = False) -> Space:
    """Read a space that was given to `option`. Early Gym prints a Box without bounds, which `need_bounds` refuses."""
    try:
        parser = _Parser(text, need_bounds)
        space = _space(parser.value())
        if parser.tokens:
            raise ValueError(f"{parser.tokens[0]!r} follows the space")
    except IndexError as error:
        raise Refusal(Message.of(option, f" {text!r:.200} ends too soon. Write it like {_EXAMPLES}.")) from error
    except (ValueError, RecursionError) as error:
        problem = f" {text!r:.200} is no space: {error}. Write it like {_EXAMPLES}."
        raise Refusal(Message.of(option, problem)) from error
    return space


class _Parser:
    def __init__(self, text: str, need_bounds: bool) -> None:
        self.tokens = deque(_TOKEN.findall(text))
        self._need_bounds = need_bounds

    def value(self) -> Any:
        """Read the next value from the tokens: a space, a list of values, or a word."""
        token = self.tokens.popleft()
        if token in _CLOSING:
            return self._arguments(_CLOSING[token])[0]
        if token not in _MAKERS:
            if token in _CLOSING.values() or (token[0].isupper() and self.tokens and self.tokens[0] == "("):
                raise ValueError(f"{token!r} is unknown here")
            return token
        if self.tokens.popleft() != "(":
            raise ValueError(f"{token} lacks its brackets")
        values, named = self._arguments(")")
        if not named and not any(values):
            raise ValueError(f"the {token} is empty")
        if token == "Box" and not named and all(str(value).isdigit() for value in values):
            if self._need_bounds:
                raise ValueError("the Box needs its bounds, as in Box(low, high, shape)")
            return Box.of(_counts(values))
        try:
            return _MAKERS[token](*values, **named)
        except TypeError as error:
            raise ValueError(f"the {token} has the wrong arguments") from error

    def _arguments(self, closing: str) -> tuple[list[Any], dict[str, Any]]:
        values: list[Any] = []
        named: dict[str, Any] = {}
        while self.tokens[0] != closing:
            if self.tokens[1] in (":", "="):
                key, _ = self.tokens.popleft().strip("'\""), self.tokens.popleft()
                if key in named:
                    raise ValueError(f"{key} is given twice")
                named[key] = self.value()
            else:
                values.append(self.value())
        self.tokens.popleft()
        return values, named


def _space(value: object) -> Space:
    if not isinstance(value, Space):
        raise ValueError(f"{value!r:.50} stands where a space belongs")
    return value


def _counts(words: Any) -> tuple[int, ...]:
    counts = tuple(int(word) for word in np.ravel(words))
    if any(count < 1 for count in counts):
        raise ValueError("sizes must be positive")
    check_size("A stated space", sum(counts), MAX_SPACE_SIZE, "numbers")
    return counts


def _shape(words: Any) -> tuple[int, ...]:
    check_size("A stated space", math.prod(_counts(words)), MAX_SPACE_SIZE, "numbers")
    return _counts(words)


def _box(low: Any, high: Any, shape: Any = None, dtype: str = "float32") -> Box:
    low, high = np.array(low, np.float64), np.array(high, np.float64)
    if shape is None and not low.shape + high.shape:
        raise ValueError("a Box with one number for each bound needs its shape")
    if not (low <= high).all():
        raise ValueError("a lower bound is above its upper bound")
    size = np.broadcast_shapes(low.shape, high.shape) if shape is None else _shape(shape)
    if not (name := re.fullmatch(r"(?:np\.|numpy\.)?((?:float|u?int)\d+|bool)", dtype)):
        raise ValueError(f"{dtype} is no type of number")
    return Box.of(size, low, high, name[1])


def _tuple(*parts: object) -> Tuple:
    if len(parts) == 1 and isinstance(parts[0], list):  # Python code writes Tuple((A, B)), and Gym prints Tuple(A, B).
        parts = tuple(parts[0])
    return Tuple(tuple(map(_space, parts)))


def _dict(**parts: object) -> Dict:
    return Dict({key: _space(part) for key, part in parts.items()})


_MAKERS: dict[str, Callable[..., Space]] = {
    "Box": _box,
    "Discrete": lambda n, start=0: Discrete(_counts([n])[0], int(start)),
    "MultiDiscrete": lambda nvec, start=(): MultiDiscrete(_counts(nvec), tuple(map(int, start))),
    "MultiBinary": lambda n: MultiBinary(_shape(n)),
    "Tuple": _tuple,
    "Dict": _dict,
}
