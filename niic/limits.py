"""The largest inputs that niic accepts. Beyond them it refuses before it does any work."""

MAX_PARAMETERS = 1_000
MAX_CHAINS = 1_024
MAX_COUNT = 10**18  # steps and calls are counted in 64 bits, with room to add two counts
MAX_INI_BYTES = 16 * 2**20
MAX_DATA_BYTES = 4 * 2**30
LARGEST_WHOLE = 1e15  # up to here, doubles hold the half-way points between whole numbers
MAX_BLOBS = 1000
