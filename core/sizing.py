"""Which model a federation of a given size should train."""

from forewarn.core.policy import DELTA, EPSILON, Policy
from forewarn.core.privacy import budget_for

EMBEDDING_PAYS_FROM = 400_000
"""Hosts with alerts on a usual day, over all members, at the default budget: see docs/study.md."""


def model_for(hosts: int, policy: Policy) -> str:
    """Half the budget needs twice the members for the same noise. A larger budget earns nothing,
    since an embedding also needs the alerts themselves."""
    budget = budget_for(policy.epsilon, policy.delta) / budget_for(EPSILON, DELTA)
    return "large" if hosts * min(budget, 1) >= EMBEDDING_PAYS_FROM else "default"
