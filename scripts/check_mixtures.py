"""Checks of `fit_ode_mixture` that are too slow for the tests, or need NumPyro or the real counts in ../shared."""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch.distributions import LogNormal, Normal

import tasep_torch as tt

COUNTS = Path(__file__).parents[2] / "shared" / "data" / "counts"


def against_numpyro():
    """Species and topics whose labels are far from certain, under constant growth."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    jax.config.update("jax_enable_x64", True)
    times, cell = np.arange(12.0), np.repeat(np.arange(12), 40)
    words = np.random.default_rng(0).dirichlet(np.full(15, 2.0), 3)

    def species(data):
        hop = numpyro.sample("hop", dist.Beta(1, 1).expand([3]))
        return 20 * jnp.log(hop) + (data[:, None] - 20) * jnp.log1p(-hop)

    def topics(data):
        return data @ jnp.log(numpyro.sample("words", dist.Dirichlet(jnp.full((3, 15), 0.5)))).T

    def model(log_density, data):
        theta = numpyro.sample("theta", dist.Normal(0, 0.5).expand([2]))
        x = jnp.pad(numpyro.sample("initial", dist.Normal(0, 2).expand([2])) + times[:, None] * theta, ((0, 0), (1, 0)))
        y = x + numpyro.sample("sigma", dist.LogNormal(-2, 1)) * numpyro.sample("noise", dist.Normal().expand(x.shape))
        numpyro.factor("items", jax.nn.logsumexp(jax.nn.log_softmax(y)[cell] + log_density(data), 1).sum())

    for components, name, truth, log_density in (
        (tt.Species(3, hops=20), "hop", [0.9, 0.6, 0.35], species),
        (tt.Topics(3, length=12), "words", words, topics),
    ):
        options = {"components": components, "seed": 0, "device": "cpu"}
        data = tt.draw_ode_mixture(
            tt.constant_growth, cell, [0, -1, -2], [0.2, 0.35], parameters={name: truth}, sigma=0.2, **options
        ).data
        priors = {"prior": Normal(torch.zeros(2), 0.5), "initial_prior": [0, Normal(0, 2), Normal(0, 2)]}
        fit = tt.fit_ode_mixture(tt.constant_growth, cell, data, **priors, **options)
        ours = {
            "theta": fit.theta,
            "initial": fit.initial[..., 0, 1:],
            "sigma": fit.sigma[..., 0],
            name: fit.components[name],
        }
        start = numpyro.infer.init_to_value(values={name: ours[name].mean((0, 1)).numpy()})  # the same labelling
        nuts = numpyro.infer.NUTS(model, init_strategy=start, target_accept_prob=0.9)
        sampler = numpyro.infer.MCMC(nuts, num_warmup=1000, num_samples=8000, progress_bar=False)
        sampler.run(jax.random.PRNGKey(0), log_density, data.double().numpy())
        for key, draws in ours.items():
            draws, theirs = draws.flatten(0, 1).numpy(), np.asarray(sampler.get_samples()[key])
            error, ratio = abs(draws.mean(0) - theirs.mean(0)) / theirs.std(0), draws.std(0) / theirs.std(0)
            print(f"{name}, {key}: means within {error.max():.2f} sd, sd ratios {ratio.min():.2f} to {ratio.max():.2f}")


def recovery():
    """Three Gaussians under three competing species, with σ = 0.05 and 300 items at each time."""
    system, starts = tt.competitive_lotka_volterra(3), torch.tensor([[0.5, 0.3, 0.2], [0.3, 4, 0.5], [1, 0.3, 5]])
    theta, truth = [1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5], {"mean": [-2.5, 0, 3], "sd": [1, 0.8, 1.2]}
    series, time, _ = np.indices((3, 41, 300)).reshape(3, -1)
    options = {"components": tt.Gaussians(3), "series": series, "seed": 0, "device": "cpu"}
    sample = tt.draw_ode_mixture(system, time / 2, starts, theta, parameters=truth, sigma=0.05, **options)
    priors = {
        "prior": LogNormal(torch.tensor([0.0] * 3 + [1] * 3 + [-0.5] * 6), 1),
        "initial_prior": LogNormal(starts.log(), 0.2),
    }
    fit = tt.fit_ode_mixture(system, time / 2, sample.data, **priors, **options)
    counted = torch.eye(3)[sample.labels].view(-1, 300, 3).mean(1).repeat_interleave(300, 0)
    ratio = (fit.weights - sample.weights).norm() / (counted - sample.weights).norm()
    print(f"Error of the weights, over that of counting true labels: {ratio:.2f}")
    best = (sample.weights * torch.tensor(stats.norm.pdf(sample.data[:, None], *truth.values()))).argmax(1)
    print(
        "Labels right: {:.2%}; with the true parameters: {:.2%}".format(
            *((x == sample.labels).double().mean() for x in (fit.labels, best))
        )
    )


def variants():
    for name, reference in json.loads((COUNTS / "reference.json").read_text())["datasets"].items():
        table = pd.read_csv(COUNTS / name, parse_dates=["date"]).pivot(
            index="date", columns="variant", values="sequences"
        )
        days, prior = (table.index - table.index[0]).days, {"BA.4": Normal(0, 3), "BA.5": Normal(0, 3)}
        summary = tt.fit_ode_mixture(
            tt.constant_growth, days, table, components=tt.Counts(), prior=prior, seed=0
        ).summary(0.95)
        for variant in prior:
            rates = {"ours": summary.loc[variant, ["mean", "lower", "upper"]]}
            for model in "dirichlet_multinomial", "multinomial":
                rate = reference[model]["variants"][variant]["growth_rate_per_day"]
                rates[model] = rate["median"], rate["lower"], rate["upper"]
            print(
                name,
                variant,
                *("{} {:.4f} [{:.4f}, {:.4f}]".format(key, *rate) for key, rate in rates.items()),
                sep="   ",
            )


def mice(taxa=6):
    """Each mouse in turn, predicted from its first sample by a fit to the other four.

    Each main taxon's log-ratio to the rest relaxes to a level, and to another after the challenge on day 28.75.
    """
    table = pd.read_csv(COUNTS / "cdiff_mice_counts.csv").pivot(index=["mouse", "day"], columns="taxon", values="reads")
    table = table[table.sum().sort_values(ascending=False).index]
    mouse, day = (table.index.get_level_values(level).to_numpy() for level in (0, 1))
    reads, shares = table.to_numpy(), table.to_numpy() / table.to_numpy().sum(1, keepdims=True)
    counts = np.column_stack([reads[:, :taxa], reads[:, taxa:].sum(1)])
    prior = [LogNormal(torch.full((taxa,), -1.0), 0.7), Normal(torch.zeros(2 * taxa), 3)]

    def relaxation(t, x, theta):
        rate, before, after = theta.split(taxa, -1)
        slope = rate * (before + (after - before) * torch.sigmoid(t - 28.75) - x[..., :-1] + x[..., -1:])
        return torch.cat([slope, torch.zeros_like(x[..., :1])], -1)

    distances = []
    for held_out in np.unique(mouse):
        seen = mouse != held_out
        priors = {"prior": prior, "initial_prior": [Normal(0, 5)] * taxa + [0]}
        fit = tt.fit_ode_mixture(
            relaxation, day[seen], counts[seen], components=tt.Counts(), series=mouse[seen], seed=0, **priors
        )
        start = np.log(counts[~seen][0] + 0.5)
        draws = fit.theta.flatten(0, 1)[:: fit.theta[..., 0].numel() // 16]
        weights = np.mean(
            [tt.solve_ode(relaxation, day[~seen], start, theta).softmax(-1).cpu().numpy() for theta in draws], 0
        )
        # The minor taxa share out their group as they do in the other mice.
        minor = reads[seen, taxa:].sum(0) / reads[seen, taxa:].sum()
        predicted = np.column_stack([weights[:, :taxa], weights[:, taxa:] * minor])
        distances.append(abs(predicted - shares[~seen])[1:].sum(1).mean() / 2)
        print(f"Mouse {held_out}: {distances[-1]:.3f}", flush=True)
    print(f"Mean total-variation distance: {np.mean(distances):.3f}")
    print("Yardsticks: first sample 0.591, the others' mean 0.206, previous sample 0.140, others that day 0.132")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (against_numpyro, recovery, variants, mice)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=f"of {list(checks)}")
    for key in parser.parse_args().checks:
        checks[key]()
