"""The names of the files in a results folder."""

FORMAT = 2

RECORD = "run.json"
CHECKPOINT = "checkpoint"
PREVIOUS_CHECKPOINT = "checkpoint.previous"
LOCK = ".lock"
STARTING = ".starting"  # there until the first checkpoint, while the folder holds nothing of value
WAITING = ".*.niic.next"  # new files of draws that have yet to take their own names
PLOTS = "plots"
FIGURE_LIST = ".niic-figures"  # beside the figures: the name and digest of each that niic wrote
PICTURES = ("png", "pdf", "svg")
INPUTS = "inputs"
EXTRAS = "extras.npz"

STARTS = "init.parm"
SEEDS = "init.randseed"
LADDER = "Beta_Values_in_stack.dat"
SWAP_RATES = "swap_rates.dat"
ROUNDS = "rounds.dat"


def widths_file(chain: int) -> str:
    return f"gaussian_prop.chain{chain}"


def log_likelihood_file(chain: int) -> str:
    return f"log_likelihood{chain}.npy"
