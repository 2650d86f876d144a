"""Prints visits.csv: a made-up daily count, from a known trend and two cycles, plus noise."""

import math
import random
from datetime import date, timedelta

BY_WEEKDAY = (0.85, 0.8, 0.85, 0.9, 1.1, 1.4, 1.1)

draw = random.Random(7)
print("day,visits")
for days in range(1096):
    day = date(2023, 1, 1) + timedelta(days)
    yearly = 1 + 0.25 * math.cos(math.tau * (days - 200) / 365.25)
    print(day, round((400 + 0.15 * days) * yearly * BY_WEEKDAY[day.weekday()] * draw.gauss(1, 0.05)), sep=",")
