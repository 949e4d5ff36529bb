"""What compiled code needs and Python cannot say. The bodies are in intrinsics.py."""

from niic.compile.jit import primitive
from niic.state import Vector


@primitive
def call_model(address: int, theta: Vector, data: int, value: Vector) -> int:
    """Call the callback at `address`, as `state.Target` describes it."""
    raise NotImplementedError
