"""Draw orbits.png from a finished run: each planet's orbit, with the other's motion taken out of the data."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from user_logll import position, prepare

import niic

here = Path(__file__).parent
times, *seen = prepare(np.loadtxt(here / "positions.dat"))
result = niic.load(here / "results")
best = result.samples[np.argmax(result.log_posterior)]

figure, panels = plt.subplots(1, 2, figsize=(7, 3.3), layout="constrained")
for panel, period, mass, other_mass in zip(panels, (7, 14), (5, 13), (13, 5)):
    alone = best.copy()
    alone[other_mass] = 0.0
    panel.plot(*(np.array(seen) - position(best, times) + position(alone, times)), ".", ms=3)
    panel.plot(*position(alone, np.linspace(0.0, best[period], 200)), "k", lw=1)
    panel.set(title=f"{best[period]:.1f} d, {best[mass]:.1f} Earth masses", xlabel="first coordinate (µas)")
    panel.set_aspect("equal", "datalim")
panels[0].set_ylabel("second coordinate (µas)")
figure.savefig(here / "orbits.png", dpi=90)
