"""Sort an expression's elements with a sorting network, which every target can emit."""

from collections.abc import Iterator

from treec.ir import Expr
from treec.ir.expressions import apply, concat, where


def sort_elements(values: Expr) -> Expr:
    """Return the elements of `values` in ascending order.

    Each layer of the network works on vectors, since SQL needs a nested query per variable.
    """
    elements = [values.slice(index, 1) for index in range(values.width)]
    for pairs in _generate_layers(values.width):
        left = concat([elements[low] for low, _ in pairs]).with_name("lefts")
        right = concat([elements[high] for _, high in pairs]).with_name("rights")
        minima = where(apply("greater", left, right), right, left).with_name("minima")
        maxima = where(apply("greater", left, right), left, right).with_name("maxima")
        for index, (low, high) in enumerate(pairs):
            elements[low], elements[high] = minima.slice(index, 1), maxima.slice(index, 1)
    return concat(elements)


def _generate_layers(count: int) -> Iterator[list[tuple[int, int]]]:
    """Yield Batcher's odd-even merge sort, as layers of disjoint index pairs."""
    run_length = 1  # of the sorted runs that are being merged
    while run_length < count:
        distance = run_length
        while distance:
            yield [
                (low, low + distance)
                for start in range(distance % run_length, count - distance, 2 * distance)
                for low in range(start, min(start + distance, count - distance))
                if low // (2 * run_length) == (low + distance) // (2 * run_length)
            ]
            distance //= 2
        run_length *= 2
