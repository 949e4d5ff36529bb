"""The model's curves over the data."""

from niic.plots import canvas
from niic.plots.canvas import BLUE, TEXT, Figure
from niic.state import Matrix, Vector


def curves_over_data(at: Vector, curves: Matrix, data: Matrix) -> Figure:
    figure, (axes,) = canvas.panels(1, 5.8, 3.4, 1)
    x, y = data.T
    few = x.size < 300
    (points,) = axes.plot(
        x, y, "o", color="k", ms=2.5 if few else 1.5, mew=0, alpha=1 if few else 0.5, rasterized=not few
    )
    points.set_zorder(3 if few else 1)
    lines = axes.plot(at, curves.T, color=BLUE, linewidth=0.6, alpha=0.08, rasterized=True)
    (sample,) = axes.plot([], [], color=BLUE, linewidth=1)
    canvas.legend(axes, {"data": points, f"{len(lines)} posterior draws": sample}, loc="best")
    axes.set_xlabel("x", **TEXT)
    axes.set_ylabel("y", **TEXT)
    return figure
