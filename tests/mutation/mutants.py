"""mutmut's operators, applied to all of a file but its type annotations.

mutmut's own walk leaves out decorated functions, which every operation is, and all that stands
outside a function, such as the paper's constants.
"""

import ast
from collections import Counter
from dataclasses import dataclass
from itertools import accumulate

import libcst
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    function: str | None  # the outermost one whose body holds the change
    old: str  # the lines that change
    new: str
    source: str  # the whole file, changed
    name: str  # unique, and the same after edits elsewhere in the file


class _Changes(libcst.CSTVisitor):
    METADATA_DEPENDENCIES = (PositionProvider,)

    def __init__(self):
        self.found = []

    def on_visit(self, node):
        if isinstance(node, libcst.Annotation):
            return False
        for kind, _, operator in mutation_operators:
            if isinstance(node, kind):
                self.found += [
                    (self.get_metadata(PositionProvider, node), new) for new in operator(node)
                ]
        return True


def _bodies(node, prefix=""):
    """Each function's or method's qualified name, and the lines of its body."""
    for child in node.body:
        if isinstance(child, ast.ClassDef):
            yield from _bodies(child, f"{prefix}{child.name}.")
        elif isinstance(child, ast.FunctionDef):
            yield prefix + child.name, range(child.body[0].lineno, child.end_lineno + 1)


def mutants_of(root, file):
    text = (root / file).read_text("utf-8")
    module, changes = libcst.parse_module(text), _Changes()
    MetadataWrapper(module).visit(changes)
    starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]
    functions = {line: name for name, lines in _bodies(ast.parse(text)) for line in lines}
    seen = Counter()
    for span, node in changes.found:
        start, end = (starts[at.line - 1] + at.column for at in (span.start, span.end))
        first, last = starts[span.start.line - 1], starts[span.end.line]
        code = module.code_for_node(node)
        lines = text[first:last], text[first:start] + code + text[end:last]
        old, new = (" ".join(part.split()) for part in lines)
        source = text[:start] + code + text[end:]
        function = functions.get(span.start.line)
        name = f"{file} {function or '(top level)'}\n- {old}\n+ {new}"
        seen[name] += 1
        yield Mutant(file, span.start.line, function, old, new, source, f"{name}\n{seen[name]}")
