"""The largest model that treec accepts. Each limit is checked before the memory is allocated."""

from treec.errors import UnsupportedModelError

LIMITS = {"columns": 2**20, "nodes": 250_000_000, "node values": 2_000_000_000}
# A compressed file may expand to this size, or by this ratio if that gives more. A forest has a
# compression ratio of about 10, and a file of zeros one of 1,000 or more.
MAX_DECOMPRESSED_BYTES = 2**30
MAX_COMPRESSION_RATIO = 100


def check_limit(quantity: str, count: int) -> None:
    """Reject a `count` above the limit for `quantity`, which is a key of `LIMITS`."""
    if count > LIMITS[quantity]:
        raise UnsupportedModelError(
            f"The model has {count:,} {quantity}, and treec takes {LIMITS[quantity]:,} at most. "
            "Fit a smaller model."
        )


def check_node_count(node_count: int, values_per_node: int) -> None:
    check_limit("nodes", node_count)
    check_limit("node values", node_count * values_per_node)
