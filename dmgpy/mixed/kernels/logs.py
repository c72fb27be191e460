"""A sum of terms power * log(x), which takes one logarithm for each run of equal powers."""

import math

from dmgpy.compiled import inner_kernel

LogSum = tuple[float, float, float]
"""What is summed so far; and the power and the product of the present run."""
NO_LOGS = (0.0, 0.0, 1.0)


@inner_kernel
def add_log(logs: LogSum, power: float, x: float) -> LogSum:
    total, present, product = logs
    if power == present and 1e-100 < product < 1e100:
        return total, power, product * x
    return sum_logs(logs), power, x


@inner_kernel
def sum_logs(logs: LogSum) -> float:
    total, power, product = logs
    return total + power * math.log(product) if power != 0.0 else total
