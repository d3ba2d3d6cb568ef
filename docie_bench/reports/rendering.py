"""Templates, and keeping users' text as text in each format that they write."""

import re
import unicodedata
from functools import cache
from typing import Any
from urllib.parse import quote

import msgspec
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from docie_bench.errors import printable
from docie_bench.scoring.results import percent

_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": "{`}",
}
_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta kappa mu nu pi rho sigma tau phi chi psi omega"
)
_SYMBOLS = {
    "pm": "PLUS-MINUS SIGN",
    "dagger": "DAGGER",
    "ddagger": "DOUBLE DAGGER",
    "leq": "LESS-THAN OR EQUAL TO",
    "geq": "GREATER-THAN OR EQUAL TO",
    "approx": "ALMOST EQUAL TO",
    "times": "MULTIPLICATION SIGN",
    "rightarrow": "RIGHTWARDS ARROW",
    "lambda": "GREEK SMALL LETTER LAMDA",
    **{name: f"GREEK SMALL LETTER {name}" for name in _GREEK.split()},
    **{name: f"GREEK CAPITAL LETTER {name}" for name in ("Gamma", "Delta", "Sigma", "Omega")},
}
_LATEX |= {unicodedata.lookup(name): f"$\\{command}$" for command, name in _SYMBOLS.items()}
_LATEX |= {"§": r"$\mathsection$", "\N{MINUS SIGN}": "$-$"}
_MARKDOWN = {character: f"\\{character}" for character in "\\`*_[]|~#$"} | {
    "&": "&amp;",
    "<": "&lt;",
    ">": "&gt;",
    "{": "&#123;",  # GitHub Pages would run {{ and {% as Liquid
}


def one_line(text: object) -> str:
    return printable(" ".join(str(text).split()))


def latex(text: object) -> str:
    escaped = unicodedata.normalize("NFC", one_line(text)).translate(str.maketrans(_LATEX))
    return re.sub("-(?=-)", "-{}", escaped)  # or two hyphens would become a dash


def beyond_pdflatex(source: str) -> str:
    """The characters outside comments that are neither Latin letters nor common punctuation."""
    body = re.sub(r"(?m)^%.*", "", source)
    return "".join(dict.fromkeys(re.findall("[^\x00-\u017f\u2010-\u2026]", body)))


def comment(text: object) -> str:
    """For a line of comment in LaTeX or Markdown, which nothing in it can end."""
    return re.sub(r"--(?=!?>)|\{(?=[{%])", r"\g<0> ", one_line(text))


def markdown(text: object) -> str:
    return one_line(text).translate(str.maketrans(_MARKDOWN))


def link(url: str) -> str:
    """A web address that is safe inside a link; nothing for any other kind."""
    return quote(url, safe=":/?#&=%+,;@") if re.match(r"https?://", url) else ""


def inside_script(value: object) -> Markup:
    """JSON without a "<", so that no text can end the element that holds it."""
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("docie_bench.reports"),
        autoescape=lambda name: str(name).endswith((".html", ".svg")),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        latex=latex, markdown=markdown, comment=comment, link=link, percent=percent
    )
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)
