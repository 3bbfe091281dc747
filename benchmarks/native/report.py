"""Formats the benchmark results as Markdown tables and a chart."""

from statistics import geometric_mean

from matplotlib.figure import Figure

from benchmarks.native.backends import BATCH_SIZES

TREEC_BACKENDS = ("treec", "treec, no flags")
MAX_BATCH_SIZE = BATCH_SIZES[-1]
GROUP_COLORS = {
    "boosted": "#2b6cb0",
    "depth 8": "#2f855a",
    "full depth": "#b7791f",
    "one tree": "#805ad5",
}


def find_fastest_baseline(result, batch_size):
    baselines = (name for name in result if name not in TREEC_BACKENDS)
    return min(baselines, key=lambda name: result[name]["seconds"][str(batch_size)])


def compute_speedup(result, batch_size, backend="treec"):
    baseline = result[find_fastest_baseline(result, batch_size)]
    return baseline["seconds"][str(batch_size)] / result[backend]["seconds"][str(batch_size)]


def _compute_speedups(result):
    return [
        compute_speedup(result, MAX_BATCH_SIZE),
        compute_speedup(result, MAX_BATCH_SIZE, TREEC_BACKENDS[1]),
        *(compute_speedup(result, batch_size) for batch_size in BATCH_SIZES[-2::-1]),
    ]


def _format_baseline_name(name, result):
    """Return `name` with one asterisk for rounding differences, and two for wrong predictions."""
    asterisks = ""
    for mismatch_type in ("inexact", "wrong"):
        if result[name][mismatch_type]:
            asterisks += r"\*"
    return name + asterisks


def _format_table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    formatted_lines = (
        [f"{value:.1f}×" if isinstance(value, float) else value for value in line] for line in lines
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in formatted_lines)


def format_tables(results):
    columns = ["Batch", "No flags", "1,000 rows", "100", "10", "1"]
    suite_tables, means = [], []
    for suite, is_held_out in (("tuned", False), ("held out", True)):
        suite_results = {
            case: result for case, result in results.items() if case.is_held_out == is_held_out
        }
        rows = [
            [
                case.name,
                f"{result['treec']['seconds'][str(MAX_BATCH_SIZE)] / MAX_BATCH_SIZE * 1e9:,.0f}",
                _format_baseline_name(find_fastest_baseline(result, MAX_BATCH_SIZE), result),
                *_compute_speedups(result),
            ]
            for case, result in suite_results.items()
        ]
        suite_tables.append(
            _format_table([f"Cases, {suite}", "ns a row", "Fastest peer", *columns], rows)
        )
        for group in dict.fromkeys(case.group for case in suite_results):
            speedups = [
                _compute_speedups(result)
                for case, result in suite_results.items()
                if case.group == group
            ]
            means.append([f"{group}, {suite}", *map(geometric_mean, zip(*speedups, strict=True))])
    return "\n\n".join([_format_table(["Geometric means", *columns], sorted(means)), *suite_tables])


def save_chart(results, path):
    figure = Figure(figsize=(9, 0.25 * len(results) + 1), layout="constrained")
    axes = figure.subplots()
    for group, color in GROUP_COLORS.items():
        speedups = {
            case.name: compute_speedup(result, MAX_BATCH_SIZE)
            for case, result in results.items()
            if case.group == group
        }
        names = sorted(speedups, key=speedups.get, reverse=True)
        bars = axes.barh(
            names, [speedups[name] - 1 for name in names], left=1, color=color, label=group
        )
        axes.bar_label(bars, [f"{speedups[name]:.1f}×" for name in names], padding=3, fontsize=8)
    axes.set_xscale("log")
    ticks = [1, 2, 4, 8, 16, 32, 64]
    axes.set_xticks(ticks, [f"{tick}×" for tick in ticks])
    axes.set_xlabel(f"The fastest peer's time over treec's, {MAX_BATCH_SIZE:,} rows, one thread")
    axes.tick_params(labelsize=8)
    axes.minorticks_off()
    axes.margins(y=0.01)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    figure.savefig(path, metadata={"Date": None})
