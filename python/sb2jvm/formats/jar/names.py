"""Derives valid Java class and method names from users' file names and Dict keys."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from sb2jvm.errors import Message, Refusal

_KEYWORDS = frozenset(
    """abstract assert boolean break byte case catch char class const continue default do double else enum extends
    false final finally float for goto if implements import instanceof int interface long native new null package
    private protected public return short static strictfp super switch synchronized this throw throws transient true
    try void volatile while _""".split()  # noqa: SIM905
)
# Java forbids `permits` to `yield` as type names. The others would hide names that the generated class uses.
_RESERVED_CLASS_NAMES = frozenset(
    {"permits", "record", "sealed", "var", "yield"}
    | {"java", "org", "Observation", "ObservationCheck", "ObservationFinding"}
)
_RESERVED_BUILDER_METHOD_NAMES = frozenset(
    ["build", "clone", "equals", "finalize", "getClass", "hashCode", "notify", "notifyAll", "toString", "wait"]
)
_MAX_IDENTIFIER_LENGTH = 100


def choose_class_name(stated: str | None, stem: str) -> str:
    """Returns the qualified name of a jar's class. The name is ASCII, since it also names files in any locale."""
    if stated is None:
        return _class_name_from_file_stem(stem)
    parts = stated.split(".")
    for part in parts:
        if not re.fullmatch(rf"[A-Za-z_]\w{{0,{_MAX_IDENTIFIER_LENGTH}}}", part, re.ASCII) or part in _KEYWORDS:
            raise Refusal(
                Message(
                    "{--class-name} {stated}: `{part}` is no Java name. Use ASCII letters, digits and underscores, and "
                    "no keyword, as in com.example.CartPole.",
                    stated=stated,
                    part=part,
                )
            )
    if parts[-1] in _RESERVED_CLASS_NAMES or stated.startswith(("java.", "org.sb2jvm.")):
        raise Refusal(
            Message("{--class-name} {stated} is reserved, by Java or by the jar itself. Choose another.", stated=stated)
        )
    return stated


def builder_method_names(keys: Sequence[str]) -> list[str]:
    """Returns a Java setter name for each key of a Dict space. Names that collide get the key's index as a suffix."""
    names = [_method_name_from_dict_key(key) for key in keys]
    counts = Counter(names)
    for index, name in enumerate(names):
        if counts[name] > 1:
            names[index] = f"{name}_{index}"
        elif name in _KEYWORDS or name in _RESERVED_BUILDER_METHOD_NAMES:
            names[index] = f"{name}_"
    return names


def _class_name_from_file_stem(stem: str) -> str:
    camel_case = _join_as_camel_case(_split_into_words(stem))
    name = re.sub(r"[^ -~]", lambda match: f"U{ord(match[0]):04x}", camel_case)[:_MAX_IDENTIFIER_LENGTH]
    if name[:1].isalpha() and name not in _RESERVED_CLASS_NAMES:
        return name
    return f"Policy{name}"


def _method_name_from_dict_key(key: str) -> str:
    words = [word.lower() if word.isascii() and word.isupper() else word for word in _split_into_words(key)]
    name = _join_as_camel_case(words)
    if not name[:1].isalpha():
        name = f"item{name}"
    return re.sub(r"^[A-Z]", lambda match: match[0].lower(), name)[:_MAX_IDENTIFIER_LENGTH]


def _join_as_camel_case(words: Sequence[str]) -> str:
    return "".join(re.sub(r"^[a-z]", lambda match: match[0].upper(), word) for word in words)


def _split_into_words(text: str) -> list[str]:
    composed = unicodedata.normalize("NFC", text)
    spaced = "".join(char if _is_letter_or_digit(char) else " " for char in composed)
    return spaced.split()


def _is_letter_or_digit(char: str) -> bool:
    """Returns whether the character is a letter or digit in Unicode 3.2, which every JDK accepts in a name."""
    return char.isalnum() and char <= "\uffff" and unicodedata.ucd_3_2_0.category(char) in ("Lu", "Ll", "Lo", "Nd")
