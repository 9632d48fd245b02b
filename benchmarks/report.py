"""The table and the chart of docs/performance.md."""

import os
import platform
from importlib.metadata import version
from pathlib import Path

from .queues import OURS, QUEUES

CHART = Path(__file__).parents[1] / "docs" / "images" / "drain.svg"


class Row:
    def __init__(self, measure: str, figures: dict[str, float], *ratios: str) -> None:
        self._cells = [measure, *(_number(figures.get(queue)) for queue in QUEUES), "; ".join(ratios)]

    def __str__(self) -> str:
        return f"| {' | '.join(self._cells)} |"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.1f}"


def ratio(figures: dict[str, float], other: str) -> str:
    return f"{figures[OURS] / figures[other]:.2f}x {other}"


def heading(postgresql: str) -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("Django", "psycopg", *QUEUES) if name != OURS)
    return (
        f"{os.cpu_count()} cores, Python {platform.python_version()}, PostgreSQL {postgresql}, {packages}\n\n"
        f"| Measure | {' | '.join(QUEUES)} | Ratio |\n|---|{'--:|' * len(QUEUES)}---|"
    )


def write_chart(rates: dict[str, float]) -> None:
    bars = []
    for place, (queue, rate) in enumerate(sorted(rates.items(), key=lambda item: -item[1])):
        top, width = 44 + 30 * place, 400 * rate / max(rates.values())
        colour = "#2b7a78" if queue == OURS else "#b8c2c7"
        bars.append(
            f'<text x="130" y="{top + 15}" text-anchor="end">{queue}</text>'
            f'<rect x="140" y="{top}" width="{width:.0f}" height="20" fill="{colour}"/>'
            f'<text x="{146 + width:.0f}" y="{top + 15}">{rate:,.0f}</text>\n'
        )
    CHART.parent.mkdir(exist_ok=True)
    CHART.write_text(
        f'<svg xmlns="http://www.w3.org/2000/svg" width="610" height="{50 + 30 * len(bars)}" '
        'font-family="sans-serif" font-size="14">\n<rect width="100%" height="100%" fill="white"/>\n'
        '<text x="140" y="26" font-weight="bold">Jobs per second: 2,000 no-op jobs, two workers</text>\n'
        f"{''.join(bars)}</svg>\n"
    )
