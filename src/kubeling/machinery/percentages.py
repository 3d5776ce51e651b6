"""Fields that are either a count or a percentage of some total, such as `maxSurge`."""


def scaled(amount: int | str, total: int, *, round_up: bool) -> int:
    if isinstance(amount, int):
        return amount
    hundredths = int(amount.removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
