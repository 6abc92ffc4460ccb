import os
from importlib import import_module

from hypothesis import settings

# Threads only slow arrays this small, and badly so on a busy machine.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_configure():
    """Compiles before the workers start. Two that compile at once can round differently, and tests
    compare the answers of different processes to the last digit."""
    import_module("forewarn.agent.analysis")
