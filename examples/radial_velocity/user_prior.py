"""As many planets and instruments as input.ini names. All planets have the same prior."""

import math

from niic import Integer, LogUniform, Uniform

EXCHANGEABLE = []  # filled in by priors, which knows the most planets
COUNT = "planets"


def priors(ini):
    angle = Uniform(0, 2 * math.pi, periodic=True)
    planet = {"P": LogUniform(*ini.range("P")), "K": ini.range("K"), "e": ini.range("e")}
    planet |= {"omega": angle, "lambda": angle}
    instrument = {"offset": ini.range("offset"), "jitter": ini.range("jitter")}

    fewest, most = ini.range("planets")
    chosen = {}
    for k in range(1, int(most) + 1):
        chosen |= {f"{name}{k}": prior for name, prior in planet.items()}
        EXCHANGEABLE.append([f"{name}{k}" for name in planet])
    for k in range(ini["instruments"]):
        chosen |= {f"{name}{k}": prior for name, prior in instrument.items()}
    return chosen | {"planets": Integer(fewest, most)}
