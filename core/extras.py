"""Only training needs torch, so a coordinator or key holder installs without it."""

from importlib.util import find_spec

from forewarn.core.errors import ForewarnError

NO_TORCH = "this needs torch; install Forewarn with its extra `agent`, as in pip install '.[agent]'"


def require_torch() -> None:
    if not (find_spec("torch") and find_spec("array_api_compat")):
        raise ForewarnError(NO_TORCH)
