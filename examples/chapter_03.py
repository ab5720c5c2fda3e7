"""Chapter 3: once a posterior is a pile of draws, every question about it is a matter of counting."""

import matplotlib.pyplot as plt
import numpy as np

import quappy as qp

model = """
    water ~ binomial(tosses, p)
    p ~ uniform(0, 1)
"""
posterior = qp.grid(model, {"water": 6, "tosses": 9})
p = qp.draws(posterior, "p")
below_half = np.mean(p < 0.5)
print(f"Chance that under half of the globe is water: {below_half:.2f}")
print("Middle 80%:", qp.PI(p, 0.8).round(2))

# Three waters in three tosses pile the posterior against 1. The middle half then leaves out the likeliest values.
skewed = qp.draws(qp.grid(model, {"water": 3, "tosses": 3}), "p")
middle, narrowest = qp.PI(skewed, 0.5), qp.HPDI(skewed, 0.5)
print("\nAfter 3 in 3, the 50% PI is", middle.round(2), "and the 50% HPDI is", narrowest.round(2))
print(f"Mean {skewed.mean():.2f}, median {np.median(skewed):.2f}, mode {qp.chainmode(skewed):.2f}")

# Predicting from the best p alone forgets that p is uncertain, and so is too sure of the next nine tosses.
predictions = {
    "whole posterior": qp.sim(posterior, n=10_000, seed=1),
    "p = 2/3 alone": qp.sim(posterior, post={"p": np.full(10_000, 2 / 3)}, seed=1),
}

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
qp.dens(posterior, prob=0.8, ax=left)
qp.simplehist(predictions, ax=right).set_xlabel("waters in the next 9 tosses")
figure.savefig("chapter_03.png")
