"""Draw phases.png from a finished run: the data folded on each planet's period, less all else in the fit."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from user_logll import prepare, signal

import niic

here = Path(__file__).parent
result = niic.load(here / "results")
table = niic.read_data(here / "input.ini")
times, velocities, variances, instrument, n_instruments = prepare(table)
best = result.samples[np.argmax(result.log_posterior)]
orbits, offsets = best[: -2 * n_instruments], best[-2 * n_instruments :: 2]
residuals = velocities - signal(orbits, times) - offsets[instrument]

count = orbits.size // 5
figure, panels = plt.subplots(1, count, figsize=(3.5 * count, 3), layout="constrained", squeeze=False)
for panel, orbit in zip(panels[0], orbits.reshape(count, 5)):
    own, phases = residuals + signal(orbit, times), np.linspace(0.0, 1.0, 200)
    for k in range(n_instruments):
        its = instrument == k
        panel.errorbar(times[its] / orbit[0] % 1.0, own[its], np.sqrt(variances[its]), fmt=".", lw=0.7)
    panel.plot(phases, signal(orbit, phases * orbit[0]), "k", lw=1)
    panel.set(title=f"P = {orbit[0]:.1f} d, K = {orbit[1]:.1f} m/s", xlabel="phase")
panels[0, 0].set_ylabel("velocity (m/s)")
figure.savefig(here / "phases.png", dpi=90)
