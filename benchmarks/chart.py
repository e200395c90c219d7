"""Draws the chart of docs/performance.md: bars that start at ONNX Runtime's speed, on a logarithmic scale."""

import math
from collections.abc import Mapping

from benchmarks.calls import WORKLOADS, Results, title
from benchmarks.page import figure

_COLOURS = ("#56b4e9", "#0072b2", "#e69f00", "#d55e00")
_TICKS = (0.25, 0.5, 1, 2, 4, 8, 16)
_WIDTH, _TOP, _ROW, _BAR = 900, 72, 60, 12
_PEER_X, _DOUBLING = 560, 68


def _x(speedup: float) -> float:
    return round(_PEER_X + _DOUBLING * math.log2(speedup), 1)


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}">{words}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{height:g}" fill="{colour}"/>'


def draw(results: Results, titles: Mapping[str, str]) -> str:
    bottom = _TOP + _ROW * len(WORKLOADS)
    height = bottom + 30
    parts = [_box(0, 0, _WIDTH, height, "white"), _text(12, 26, "Times faster than ONNX Runtime Java, one thread")]
    for tick in _TICKS:
        parts.append(_box(_x(tick), _TOP - 10, 1, bottom - _TOP + 10, "#333" if tick == 1 else "#ddd"))
        parts.append(_text(_x(tick), bottom + 18, f"{tick:g}", "middle"))
    for row, workload in enumerate(WORKLOADS):
        parts.append(_text(12, _TOP + _ROW * row + 2 * _BAR + 4, title(workload, titles)))
    for index, (setup, colour) in enumerate(zip(results.speedups, _COLOURS, strict=True)):
        key_x, key_y = _PEER_X - 70 + 160 * (index // 2), 14 + 18 * (index % 2)
        parts += [_box(key_x, key_y, _BAR, _BAR, colour), _text(key_x + 18, key_y + 11, setup)]
        for row, workload in enumerate(WORKLOADS):
            speedup = results.speedups[setup][workload]
            left, right = sorted((_x(1), _x(speedup)))
            top = _TOP + _ROW * row + _BAR * index
            parts.append(_box(left, top, right - left, _BAR - 1, colour))
            parts.append(_text(right + 6, top + _BAR - 2, figure(speedup)))
    start = f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{height}"'
    return "\n".join([f'{start} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
