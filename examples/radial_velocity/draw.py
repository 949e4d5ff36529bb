"""Draw counts.png and phases.png from a finished run.

The second has the data folded on each planet's period, less all else in the best fit of the likeliest number.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from user_logll import prepare, signal

import niic

here = Path(__file__).parent
result = niic.load(here / "results")
result.plot_counts().savefig(here / "counts.png", dpi=110)

count = max(result.summary()["counts"], key=lambda each: each["probability"] or 0)["count"]
if not count:
    raise SystemExit("The likeliest number of planets is 0, so there is nothing to fold.")
likeliest = result.given(count)
times, velocities, variances, instrument, n_instruments = prepare(niic.read_data(here / "input.ini"))
best = likeliest.samples[np.argmax(likeliest.log_likelihood)]
orbits, offsets = best[: 5 * count], best[-1 - 2 * n_instruments : -1 : 2]
residuals = velocities - signal(orbits, times) - offsets[instrument]

figure, panels = plt.subplots(1, count, figsize=(3.5 * count, 3), layout="constrained", squeeze=False)
for panel, orbit in zip(panels[0], orbits.reshape(count, 5)):
    own, phases = residuals + signal(orbit, times), np.linspace(0.0, 1.0, 200)
    for k in range(n_instruments):
        its = instrument == k
        panel.errorbar(times[its] / orbit[0] % 1.0, own[its], np.sqrt(variances[its]), fmt=".", lw=0.7)
    panel.plot(phases, signal(orbit, phases * orbit[0]), "k", lw=1)
    panel.set(title=f"P = {orbit[0]:.1f} d, K = {orbit[1]:.1f} m/s", xlabel="phase")
panels[0, 0].set_ylabel("velocity (m/s)")
figure.savefig(here / "phases.png", dpi=110)
