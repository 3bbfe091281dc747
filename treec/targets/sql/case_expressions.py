"""CASE expressions in standard SQL: for a tree, a search among bounds, and an indexed item."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from treec.targets.common.branches import Line

MAX_CASE_BRANCHES = 12  # a CASE evaluates its WHEN clauses in order, so a longer one is nested

_Item = TypeVar("_Item")


def split_into_chunks(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def format_search_case(
    operand: str, bounds: Sequence[str], results: Sequence[object], operator: str = "<="
) -> str:
    """Select the result of the first bound with `operand operator bound`, or else the last one."""
    branches = list(zip([*bounds, ""], map(str, results), strict=True))
    while len(branches) > 1:
        chunks = split_into_chunks(branches, MAX_CASE_BRANCHES)
        branches = []
        for *leading, (last_bound, default) in chunks:
            clauses = "".join(
                f"WHEN {operand} {operator} {bound} THEN {result} " for bound, result in leading
            )
            expression = f"CASE {clauses}ELSE {default} END" if leading else default
            branches.append((last_bound, expression))
    return branches[0][1]


def format_indexed_case(index: str, items: Sequence[str]) -> str:
    """Select the item at the 1-based `index`."""
    # Each branch is the largest index that it covers, and its WHEN clause.
    branches = [(i, f"WHEN {i} THEN {item}") for i, item in enumerate(items, 1)]
    operand = f"{index} "  # only the innermost level is a simple CASE, with an operand

    def join_branches(chunk: Sequence[tuple[int, str]]) -> str:
        return f"CASE {operand}{' '.join(clause for _, clause in chunk)} END"

    while len(branches) > MAX_CASE_BRANCHES:
        chunks = split_into_chunks(branches, MAX_CASE_BRANCHES)
        branches = []
        for chunk in chunks:
            max_index = chunk[-1][0]
            branches.append((max_index, f"WHEN {index} <= {max_index} THEN {join_branches(chunk)}"))
        operand = ""
    return join_branches(branches)


def format_tree_case(
    lines: Iterable[Line], format_leaf: Callable[[int], str], is_indented: bool, max_nesting: int
) -> str:
    """Format a tree's `lines` on one line, or indented for a select list."""
    fragments: list[str] = []
    for depth, kind, condition, leaf in _flatten_deep_branches(lines, max_nesting):
        if kind == "leaf":
            fragments.append(f" {format_leaf(leaf)}")
            continue
        separator = " "
        if is_indented:
            indent_level = depth + 2 if kind == "end" else depth + 3
            separator = "\n" + "    " * indent_level
        if kind == "if":
            fragments.append(f" CASE{separator}WHEN {condition} THEN")
        elif kind == "elif":
            fragments.append(f"{separator}WHEN {condition} THEN")
        else:
            fragments.append(f"{separator}{kind.upper()}")
    return "".join(fragments).removeprefix(" ")


def _flatten_deep_branches(lines: Iterable[Line], max_nesting: int) -> Iterator[Line]:
    """Give each leaf below the nesting limit one branch, which tests its path from that depth."""
    max_depth = max_nesting - 1
    path: list[str] = []  # the conditions from `max_depth` down; "" for an ELSE
    is_first_branch = True
    for line in lines:
        if line.depth < max_depth or (line.depth == max_depth and line.kind in ("end", "leaf")):
            yield line
        elif line.kind == "leaf":
            terms = [term for term in path if term]
            if len(terms) > 1:
                terms = [f"({term})" if " OR " in term else term for term in terms]
            if terms:
                yield Line(max_depth, "if" if is_first_branch else "elif", " AND ".join(terms))
            else:
                yield Line(max_depth, "else")
            yield line
            is_first_branch = False
        elif line.kind != "end":
            if line.depth == max_depth and line.kind == "if":
                is_first_branch = True
            path[line.depth - max_depth :] = [line.condition]
