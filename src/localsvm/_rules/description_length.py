"""Description lengths in bits, as RIPPER counts them (Cohen 1995, after Quinlan 1995)."""

from math import log2


def rule_bits(n_conditions: int, n_possible: int) -> float:
    k, n = n_conditions, max(n_possible, n_conditions)
    length = log2(k) + (2 * log2(log2(k)) if k > 1 else 0)
    # Half, because many of the possible conditions say nearly the same.
    return (length + _subset_bits(n, k, k / n)) / 2


def error_bits(covered: int, uncovered: int, false: int, missed: int, share: float) -> float:
    """The cost of naming the `false` covered rows and the `missed` uncovered ones.

    `share` is that of the class among all rows: the share of errors expected to be `false`.
    """
    errors = false + missed
    if covered > uncovered:
        rates = share * errors / covered, missed / max(uncovered, 1)
    else:
        rates = false / max(covered, 1), (1 - share) * errors / uncovered
    return (
        log2(covered + uncovered + 1)
        + _subset_bits(covered, false, rates[0])
        + _subset_bits(uncovered, missed, rates[1])
    )


def _subset_bits(n: int, k: int, rate: float) -> float:
    """The cost of picking k of n things, each with the chance `rate`."""
    rate = min(max(rate, 1e-12), 1 - 1e-12)
    return -k * log2(rate) - (n - k) * log2(1 - rate)
