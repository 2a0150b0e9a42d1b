"""Writes shapes.csv, as in docs/choosing-a-method.md: two moons, a ring and a blob."""

import numpy as np
import pandas as pd
from sklearn.datasets import make_circles, make_moons

moons = make_moons(700, noise=0.06, random_state=0)[0]
rings = make_circles(700, noise=0.06, factor=0.15, random_state=0)[0] + [3.7, 0.25]
pd.DataFrame(np.vstack([moons, rings]), columns=["x", "y"]).to_csv("shapes.csv", index=False)
