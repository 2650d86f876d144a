"""Prints a shop's made-up orders from January 2024 to June 2025, in three stores of different sizes."""

import math
import random
from datetime import datetime, timedelta

ORDERS_A_DAY = {"Airport": 60, "Centre": 25, "Harbour": 3}
BY_WEEKDAY = (0.85, 0.8, 0.85, 0.9, 1.1, 1.4, 1.1)

draw = random.Random(7)
print("ordered,store,amount")
for days in range(547):
    opening = datetime(2024, 1, 1, 9) + timedelta(days)
    season = (1 + 0.2 * math.cos(math.tau * (days - 200) / 365.25)) * BY_WEEKDAY[opening.weekday()]
    for store, usual in ORDERS_A_DAY.items():
        hours = 0.0
        while (hours := hours + draw.expovariate(usual * season / 10)) < 10:
            print(f"{opening + timedelta(hours=hours):%Y-%m-%d %H:%M},{store},{draw.gammavariate(4, 5):.2f}")
