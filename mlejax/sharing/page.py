"""The parts of a self-contained page of HTML. All text is escaped here, and nowhere else."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mlejax.display.report import Report, visible
from mlejax.errors import FitWarning, ModelError

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 68rem;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { font-size: 1.5rem }
h2 { font-size: 1.15rem; margin-top: 2.2rem; border-bottom: 1px solid #ccc; break-after: avoid }
p { max-width: 48rem; margin: .5rem 0; white-space: pre-wrap }
section > div { overflow-x: auto }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums; font-size: .93rem }
th, td { padding: .2rem .7rem; white-space: nowrap }
th { border-bottom: 1.5px solid #222 }
tbody tr:nth-child(even) { background: #f4f4f4 }
.verdict { border-left: .4rem solid #0072B2; background: #e8f2f8; padding: .4rem 1rem }
.doubtful { border: 2px solid #D55E00; border-left-width: .4rem; background: #fdf0e6 }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(22rem, 100%), 1fr)); gap: 1rem;
  align-items: start }
@media (min-width: 50rem) { .plots { grid-template-columns: 1fr 1fr } }
img { width: 100%; break-inside: avoid }
.aside, footer { color: #555; font-size: .9rem }
footer { margin-top: 2.5rem }
"""


def page(title: str, parts: Iterable[str], footer: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{_text(title)}</title>\n<style>{_STYLE}</style>\n</head>\n<body>\n<h1>{_text(title)}</h1>\n"
        + "\n".join(parts)
        + f"\n<footer>{_text(footer)}</footer>\n</body>\n</html>\n"
    )


def section(heading: str, *parts: str) -> str:
    return f"<section><h2>{_text(heading)}</h2>\n" + "\n".join(parts) + "</section>"


def verdict(headline: str, lines: Sequence[str], is_doubtful: bool) -> str:
    body = "".join(f"<p>{_text(line)}</p>" for line in lines)
    kind = "verdict doubtful" if is_doubtful else "verdict"
    return f'<div class="{kind}"><p><strong>{_text(headline)}</strong></p>{body}</div>'


def aside(text: str) -> str:
    return f'<p class="aside">{_text(text)}</p>'


def table(report: Report) -> str:
    return report.html()


def plots(drawings: Iterable[tuple[str, Callable[..., Any]]], height: float = 4.0) -> str:
    """Each is a description, and a function of `ax`. One that the model cannot give leaves its reason."""
    images, reasons = [], dict[str, list[str]]()
    for description, draw in drawings:
        try:
            images.append(_image(description, draw, height))
        except ModelError as error:
            reasons.setdefault(str(error), []).append(description)
    left_out = (aside(f"Not drawn: {'; '.join(each)}. {reason}") for reason, each in reasons.items())
    return f'<div class="plots">{"".join(images)}</div>' * bool(images) + "".join(left_out)


def _image(description: str, draw: Callable[..., Any], height: float) -> str:
    """As an image, an SVG can run nothing. Its text is left to the browser, which has every alphabet."""
    import matplotlib
    from matplotlib.figure import Figure

    picture = io.BytesIO()
    with matplotlib.rc_context(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "mlejax"})
        figure = Figure(figsize=(6.0, height), layout="constrained")
        draw(ax=figure.subplots())
        figure.savefig(picture, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    doubts = dict.fromkeys(str(each.message) for each in caught if each.category is FitWarning)
    return f'<div><img alt="{_text(description)}" src="{source}">{"".join(map(aside, doubts))}</div>'


def _text(text: str) -> str:
    return html.escape(visible(text))
