from niic import Integer, Vector

EXCHANGEABLE, COUNT = [("x",)], "n"


def priors(ini):
    return {"n": Integer(0, 1), "x": Vector((-5, 5), 1)}
