"""Repeats a small analysis until it is killed."""

import numpy as np
import pandas as pd

random = np.random.default_rng(1)
orders = pd.DataFrame({"shop": random.integers(0, 50, 3000), "price": random.random(3000)})
shops = pd.DataFrame({"shop": range(50), "town": [f"town {each % 7}" for each in range(50)]})


def taxed(price):
    return round(price * 1.2, 2)


def analyse():
    joined = orders.merge(shops, on="shop")
    joined["gross"] = joined["price"].apply(taxed)
    totals = joined.groupby("town")["gross"].agg(["sum", "mean"])
    return totals.sort_values("sum").to_csv()


analyse()
print("ready", flush=True)
while True:
    analyse()
