"""Links lead somewhere, and a name that links to a Python file is defined in it."""

import re

import manual
import pytest
from manual import PAGES, ROOT


def broken_links(page, text):
    for label, target in manual.links(text):
        if target is None:
            yield f"{label}: no such reference"
        elif not re.match(r"https?://", target):
            file, _, anchor = target.partition("#")
            path = (ROOT / page).parent / file if file else ROOT / page
            name = re.fullmatch(r"`([\w.]+)(?<!\.py)`", label)
            if not path.exists():
                yield f"{target}: no such file"
            elif anchor and anchor not in manual.anchors(path.read_text("utf-8")):
                yield f"{target}: no such heading"
            elif name and path.suffix == ".py" and name[1] not in manual.names_in(path):
                yield f"{target}: no {name[1]}"


@pytest.mark.parametrize("page", PAGES)
def test_links_anchors_and_names_exist(page):
    assert list(broken_links(page, manual.read(page))) == []


def test_each_kind_of_broken_link_is_found():
    text = """
[fine](method.md#metrics), [a](#nowhere), ![b](pictures/none.png), [c][none] and `x[0][1]`.
[`Encoder.embed`][encoder], [`Encoder.gone`][encoder], [`Tensor`][encoder], which is only imported.

[encoder]: ../refimpl/model/encoder.py
"""
    assert [found.split(": ")[1] for found in broken_links("docs/method.md", text)] == [
        "no such heading",
        "no such file",
        "no such reference",
        "no Encoder.gone",
        "no Tensor",
    ]


def test_every_row_of_the_method_names_its_code_and_its_test():
    text = manual.read("docs/method.md")
    references = text[text.index("\n[", text.rindex("|")) :]
    tables = re.findall(r"\| Code \| Test \|\n.*\n((?:\|.*\n)+)", text)
    rows = [row.split("|") for table in tables for row in table.splitlines()]
    facts = [row for row in rows if not row[1].startswith(" **")]
    assert len(facts) > 50
    for *about, code, test, _ in facts:
        assert all(cell.strip() for cell in about[1:]), about
        for cell, folders in ((code, ("../autograd/", "../refimpl/")), (test, "../tests/")):
            found = manual.links(cell + references)
            assert len(found) == cell.count(",") + 1, f"every name must be a link: {cell}"
            assert all(target.startswith(folders) for _, target in found), cell
