"""Dollars for people; nano-dollars everywhere else."""

from decimal import Decimal

from fishbowl_proxy.pricing import NANO


def from_usd(usd: float | Decimal) -> int:
    return round(Decimal(str(usd)) * NANO)


def to_usd(nano: int) -> float:
    return nano / NANO


def dollars(nano: int) -> str:
    """Cents for sums of a dollar or more, and two more places below that, where most calls are."""
    return f"${to_usd(nano):,.4f}" if 0 < abs(nano) < NANO else f"${to_usd(nano):,.2f}"
