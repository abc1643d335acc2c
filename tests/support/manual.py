"""Reading the README and docs/: their code, their commands and their links."""

import ast
import re
import textwrap
from functools import cache
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
SCRIPTS = sorted(
    f"{folder}/{path.name}"
    for folder in ("examples", "benchmarks")
    for path in (ROOT / folder).glob("*.py")
)

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.M | re.S)
_SETTINGS = r"(?:[A-Z_]+=\S+ )*"  # of the environment
_PROGRAM = rf"{_SETTINGS}(?:soundmhpe|python3?|pytest|pip) "
_IN_PROSE = re.compile(rf"`({_PROGRAM}[^`]+)`")
_IN_DOCSTRING = re.compile(rf"^ +({_PROGRAM}.+)$", re.M)


class Code(NamedTuple):
    language: str  # "sh" for a single command, wherever it stood
    text: str


def read(page):
    return (ROOT / page).read_text("utf-8")


def prose(text):
    return _FENCED.sub("", text)


def code_in(text):
    """Blocks and commands in the order of the page. Shell blocks are split into commands."""
    found = []
    parts = _FENCED.split(text)
    for before, language, block in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        found += _commands(_spans(before))
        if language in ("sh", "bash", "shell"):
            found += _commands(block.replace("\\\n", " ").splitlines())
        else:
            found.append(Code(language, textwrap.dedent(block)))
    return found + _commands(_spans(parts[-1]))


def usage_of(script):
    """The commands in a script's docstring."""
    return _commands(_IN_DOCSTRING.findall(ast.get_docstring(ast.parse(read(script))) or ""))


def _spans(text):
    return _IN_PROSE.findall(text.replace("\n", " "))


def _commands(lines):
    parts = [part for line in lines for part in re.sub(r"(^|\s)#.*", "", line).split("&&")]
    bare = [re.sub(rf"^{_SETTINGS}(\.venv/bin/)?", "", " ".join(part.split())) for part in parts]
    return [Code("sh", command) for command in bare if command]


def links(text):
    """(label, target) for each inline link, picture and reference. An undefined target is None."""
    text = prose(text)
    defined = dict(re.findall(r"^\[([^\]]+)\]: (\S+)$", text, re.M))
    text = re.sub(r"`[^`]*`", lambda span: re.sub(r"[][]", "", span[0]), text)  # x[0][1] is no link
    referred = re.findall(r"\[([^\]]*)\]\[([^\]]+)\]", text)
    inline = re.findall(r"\[([^\]]*)\]\(([^)\s]+)\)", text)
    return inline + [(label, defined.get(name)) for label, name in referred]


def anchors(text):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(text), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@cache
def names_in(path):
    """What a Python file defines at its top level, and `Class.member` for its classes."""

    def defined(body, prefix=""):
        for node in body:
            for target in [node, *getattr(node, "targets", []), getattr(node, "target", None)]:
                if name := getattr(target, "name", None) or getattr(target, "id", None):
                    yield prefix + name
            if isinstance(node, ast.ClassDef):
                yield from defined(node.body, f"{node.name}.")

    return set(defined(ast.parse(path.read_text("utf-8")).body))
