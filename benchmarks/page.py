"""Formats Markdown tables, and writes them into the docs."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchmarks.jvm import ROOT

PAGE = ROOT / "docs/performance.md"


def table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows))


def figure(value: float) -> str:
    """Formats a number with three significant digits, and no exponent."""
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def publish(sections: Mapping[str, str], write: bool, page: Path = PAGE) -> None:
    """Prints the sections. With `write`, also puts each between `<!-- name -->` and `<!-- end -->` in the page."""
    print(*sections.values(), sep="\n\n")
    if write:
        text = page.read_text(encoding="utf-8")
        for name, section in sections.items():
            before, rest = text.split(f"<!-- {name} -->")
            text = f"{before}<!-- {name} -->\n{section}\n{rest[rest.index('<!-- end -->') :]}"
        page.write_text(text, encoding="utf-8")
