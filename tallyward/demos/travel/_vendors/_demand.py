"""What moves every price: the season, and chance drawn from the seed."""

import math
import random
from datetime import date
from decimal import Decimal

_MIDSUMMER = 205
"""The day of the year on which the north is busiest."""


def dice(seed: str, *subject: object) -> random.Random:
    """Chance that is the same in every process for the same seed and subject."""
    return random.Random(" ".join(map(str, (seed, *subject))))


def season(day: date, latitude: float) -> int:
    """Demand in percent: high in the local summer and over the new year, nearly flat in the tropics."""
    summer = math.cos(2 * math.pi * (day.timetuple().tm_yday - _MIDSUMMER) / 365)
    holidays = 15 if (day.month, day.day) >= (12, 20) or (day.month, day.day) <= (1, 3) else 0
    return 100 + round(18 * summer * max(-1, min(1, latitude / 40))) + holidays


def scaled(euros: Decimal | int, *percents: int) -> Decimal:
    return math.prod((Decimal(percent) / 100 for percent in percents), start=Decimal(euros))
