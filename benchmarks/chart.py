"""The ratios as one bar chart."""

from pathlib import Path

from matplotlib.figure import Figure

from .report import fastest_peer, ratio

BLUE, INK, GREY = "#2b6cb0", "#1a202c", "#718096"


def draw(results: dict, path: Path) -> None:
    # A wrong answer has no speed, so it gets no bar.
    counted = [name for name, r in results.items() if ratio(r) and not r["ours"].get("inaccurate")]
    if not counted:
        raise SystemExit("No ratios are recorded for these rows: run them first.")
    names = sorted(counted, key=lambda name: ratio(results[name]))
    ratios = [ratio(results[name]) for name in names]

    figure = Figure(figsize=(8, 0.9 + 0.27 * len(names)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, ratios, height=0.68, color=BLUE)
    values = axes.bar_label(bars, fmt="{:.1f}×", padding=4, color=INK, weight="bold", size=9)
    for name, value in zip(names, values, strict=True):
        peer = fastest_peer(results[name])
        axes.annotate(f"  {peer}", (1, 0.5), xycoords=value, va="center", color=GREY, size=9)
    axes.axvline(1, color=INK, linewidth=0.8, linestyle=":")
    axes.set(xlim=(0, max(*ratios, 1) * 1.4), ylim=(-0.6, len(names) - 0.4))
    axes.set_xticks([1], ["1× (a tie)"], color=GREY)
    axes.tick_params(length=0, labelsize=9)
    axes.spines[:].set_visible(False)
    axes.set_title("logitkit's speed as a multiple of the fastest peer's", loc="left", color=INK)
    figure.savefig(path, dpi=150)
