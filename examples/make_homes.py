"""Prints homes.csv: made-up sales, from a known formula plus noise."""

import random
from datetime import date, timedelta

PREMIUMS = {"Lisbon": 0, "Madrid": 25_000, "Oslo": 140_000, "Rome": 55_000}

draw = random.Random(7)
print("area,rooms,city,sold,price")
for row, days in enumerate(sorted(draw.randrange(1095) for _ in range(240))):
    area = draw.randint(35, 160)
    rooms = max(1, round(area / 28 + draw.gauss(0, 0.8)))
    city = draw.choice(list(PREMIUMS))
    price = 40_000 + 2_600 * area + 9_000 * rooms + PREMIUMS[city] + 30 * days + draw.gauss(0, 24_000)
    sold = date(2023, 1, 1) + timedelta(days)
    print(area, "" if row % 40 == 17 else rooms, city, sold, int(round(price, -2)), sep=",")
