"""Fields that are either a count or a percentage of some total, such as `maxSurge`.

Upstream: `GetScaledValueFromIntOrPercent`, in staging/src/k8s.io/apimachinery/pkg/util/intstr.
"""


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    """The count that `3` or `"25%"` stands for."""
    if isinstance(amount, int):
        return amount
    hundredths = int(amount.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
