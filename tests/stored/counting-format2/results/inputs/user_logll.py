def log_likelihood(n, x):
    return sum([1.0 - x[k] ** 2 / 2 for k in range(n)])
