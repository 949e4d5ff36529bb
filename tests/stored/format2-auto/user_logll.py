import numpy as np


def log_likelihood(theta, data):
    total = 0.0
    for i in range(len(data)):
        total += (data[i, 1] - theta[0] * data[i, 0] - theta[1]) ** 2
    return -0.5 * total / theta[2] ** 2 - len(data) * np.log(theta[2])
