"""Draw results as an SVG bar chart: how long each contender takes to return one user's rows."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from bench.harness.report import Chart, duration

WIDTH, LABEL_WIDTH, VALUE_WIDTH, ROW_HEIGHT, MARGIN = 760, 290, 80, 24, 14
OURS, THEIRS, INK = "#d9480f", "#868e96", "#212529"


def add(parent: Element, tag: str, text: str | None = None, **attributes: object) -> Element:
    element = SubElement(parent, tag, {k.replace("_", "-"): str(v) for k, v in attributes.items()})
    element.text = text
    return element


def draw(chart: Chart, out: Path) -> None:
    """The scale is linear, and the slowest contender fills it."""
    svg = Element("svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif"})
    add(svg, "rect", width="100%", height="100%", fill="white", rx=6)
    ink = add(svg, "g", fill=INK, font_size=13)
    y, longest = ROW_HEIGHT + 6, max(chart.seconds.values())
    add(ink, "text", chart.title, x=MARGIN, y=y, font_weight="bold")
    for name, seconds in sorted(chart.seconds.items(), key=lambda bar: bar[1]):
        y += ROW_HEIGHT
        length = math.ceil((WIDTH - LABEL_WIDTH - VALUE_WIDTH) * seconds / longest)
        colour = OURS if name.startswith("rap") else THEIRS
        add(ink, "text", name, x=LABEL_WIDTH - 8, y=y, text_anchor="end")
        add(ink, "rect", x=LABEL_WIDTH, y=y - 13, width=length, height=17, fill=colour)
        add(ink, "text", duration(seconds), x=LABEL_WIDTH + length + 6, y=y)
    svg.attrib |= {"width": str(WIDTH), "height": str(y + MARGIN + 4)}
    indent(svg)
    ElementTree(svg).write(out, encoding="unicode")
