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

# The comparison with NumPyro has 40 items at each of the times 0 to 11.
TIMES = np.arange(12)
ITEM_TIMES = np.repeat(TIMES, 40)
HOPS = 20
VOCABULARY = 15

MAIN_TAXA = 6  # of the mice's gut bacteria; the others are counted together
CHALLENGE_DAY = 28.75  # on which the mice were given C. difficile


def against_numpyro():
    """Species and topics whose labels are far from certain, under constant growth."""
    words = np.random.default_rng(0).dirichlet(np.full(VOCABULARY, 2.0), 3)
    compare_with_numpyro(tt.Species(3, hops=HOPS), parameter="hop", truth=[0.9, 0.6, 0.35])
    compare_with_numpyro(tt.Topics(3, length=12), parameter="words", truth=words)


def compare_with_numpyro(components, parameter, truth):
    shared = {"components": components, "seed": 0, "device": "cpu"}
    sample = tt.draw_ode_mixture(
        tt.constant_growth, ITEM_TIMES, [0, -1, -2], [0.2, 0.35], parameters={parameter: truth}, sigma=0.2, **shared
    )
    fit = tt.fit_ode_mixture(
        tt.constant_growth,
        ITEM_TIMES,
        sample.data,
        prior=Normal(torch.zeros(2), 0.5),
        initial_prior=[0, Normal(0, 2), Normal(0, 2)],
        **shared,
    )
    our_draws = {
        "theta": fit.theta,
        "initial": fit.initial[..., 0, 1:],
        "sigma": fit.sigma[..., 0],
        parameter: fit.components[parameter],
    }
    # Starting from our components gives NumPyro's the same order.
    start = our_draws[parameter].mean((0, 1)).numpy()
    their_draws = numpyro_draws(sample.data.double().numpy(), parameter, start)

    for name, draws in our_draws.items():
        ours = draws.flatten(0, 1).numpy()
        theirs = np.asarray(their_draws[name])
        error = abs(ours.mean(0) - theirs.mean(0)) / theirs.std(0)
        ratio = ours.std(0) / theirs.std(0)
        print(
            f"{parameter}, {name}: means within {error.max():.2f} sd, sd ratios {ratio.min():.2f} to {ratio.max():.2f}"
        )


def numpyro_draws(items, parameter, start):
    """NUTS on the same model, with the noise at each time as further unknowns."""
    import jax
    import jax.numpy as jnp
    import numpyro
    import numpyro.distributions as dist

    jax.config.update("jax_enable_x64", True)

    def log_density_in_each_component():
        if parameter == "hop":
            hop = numpyro.sample("hop", dist.Beta(1, 1).expand([3]))
            return HOPS * jnp.log(hop) + (items[:, None] - HOPS) * jnp.log1p(-hop)
        words = numpyro.sample("words", dist.Dirichlet(jnp.full((3, VOCABULARY), 0.5)))
        return items @ jnp.log(words).T

    def model():
        theta = numpyro.sample("theta", dist.Normal(0, 0.5).expand([2]))
        initial = numpyro.sample("initial", dist.Normal(0, 2).expand([2]))
        states = jnp.pad(initial + TIMES[:, None] * theta, ((0, 0), (1, 0)))  # the first state stays at 0
        sigma = numpyro.sample("sigma", dist.LogNormal(-2, 1))
        noise = numpyro.sample("noise", dist.Normal().expand(states.shape))
        log_weights = jax.nn.log_softmax(states + sigma * noise)
        log_joint = log_weights[ITEM_TIMES] + log_density_in_each_component()
        numpyro.factor("items", jax.nn.logsumexp(log_joint, 1).sum())

    from_start = numpyro.infer.init_to_value(values={parameter: start})
    nuts = numpyro.infer.NUTS(model, init_strategy=from_start, target_accept_prob=0.9)
    sampler = numpyro.infer.MCMC(nuts, num_warmup=1000, num_samples=8000, progress_bar=False)
    sampler.run(jax.random.PRNGKey(0))
    return sampler.get_samples()


def recovery(items_at_a_time=300):
    """Three Gaussians under three competing species, with σ = 0.05, in three series of 41 times."""
    system = tt.competitive_lotka_volterra(3)
    theta = [1, 0.7, 0.5, 3, 4, 5, 0.5, 0.3, 0.6, 0.4, 0.7, 0.5]
    starts = torch.tensor([[0.5, 0.3, 0.2], [0.3, 4, 0.5], [1, 0.3, 5]])
    clusters = {"mean": [-2.5, 0, 3], "sd": [1, 0.8, 1.2]}
    series, time_index, _ = np.indices((3, 41, items_at_a_time)).reshape(3, -1)
    times = time_index / 2
    shared = {"components": tt.Gaussians(3), "series": series, "seed": 0, "device": "cpu"}
    sample = tt.draw_ode_mixture(system, times, starts, theta, parameters=clusters, sigma=0.05, **shared)
    prior = LogNormal(torch.tensor([0.0] * 3 + [1] * 3 + [-0.5] * 6), 1)
    fit = tt.fit_ode_mixture(
        system, times, sample.data, prior=prior, initial_prior=LogNormal(starts.log(), 0.2), **shared
    )

    one_hot = torch.eye(3)[sample.labels]
    shares_at_each_time = one_hot.view(-1, items_at_a_time, 3).mean(1)
    counted_weights = shares_at_each_time.repeat_interleave(items_at_a_time, 0)
    ratio = (fit.weights - sample.weights).norm() / (counted_weights - sample.weights).norm()
    print(f"Error of the weights, over that of counting true labels: {ratio:.2f}")

    true_densities = torch.tensor(stats.norm.pdf(sample.data[:, None], clusters["mean"], clusters["sd"]))
    best_labels = (sample.weights * true_densities).argmax(1)
    ours = (fit.labels == sample.labels).double().mean()
    best = (best_labels == sample.labels).double().mean()
    print(f"Labels right: {ours:.2%}; with the true parameters: {best:.2%}")


def variants():
    """The growth rates of two SARS-CoV-2 variants, with 95% intervals, beside those of two reference models."""
    references = json.loads((COUNTS / "reference.json").read_text())["datasets"]
    prior = {"BA.4": Normal(0, 3), "BA.5": Normal(0, 3)}
    for file, reference in references.items():
        table = pd.read_csv(COUNTS / file, parse_dates=["date"])
        counts = table.pivot(index="date", columns="variant", values="sequences")
        days = (counts.index - counts.index[0]).days
        fit = tt.fit_ode_mixture(tt.constant_growth, days, counts, components=tt.Counts(), prior=prior, seed=0)
        summary = fit.summary(0.95)
        for variant in prior:
            ours = summary.loc[variant]
            cells = [file, variant, format_rate("ours", ours["mean"], ours)]
            for model in "dirichlet_multinomial", "multinomial":
                theirs = reference[model]["variants"][variant]["growth_rate_per_day"]
                cells.append(format_rate(model, theirs["median"], theirs))
            print("   ".join(cells))


def format_rate(model, centre, interval):
    return f"{model} {centre:.4f} [{interval['lower']:.4f}, {interval['upper']:.4f}]"


def mice():
    """The gut bacteria of each mouse in turn, predicted from its first sample by a fit to the other four."""
    table = pd.read_csv(COUNTS / "cdiff_mice_counts.csv")
    table = table.pivot(index=["mouse", "day"], columns="taxon", values="reads")
    commonest_first = table.sum().sort_values(ascending=False).index
    reads = table[commonest_first].to_numpy()
    shares = reads / reads.sum(1, keepdims=True)
    mouse = table.index.get_level_values("mouse").to_numpy()
    day = table.index.get_level_values("day").to_numpy()

    distances = []
    for held_out in np.unique(mouse):
        unseen = mouse == held_out
        predicted = predict_shares(reads, mouse, day, unseen)
        total_variation = abs(predicted - shares[unseen]).sum(1) / 2
        distances.append(total_variation[1:].mean())  # the first sample was given
        print(f"Mouse {held_out}: {distances[-1]:.3f}", flush=True)
    print(f"Mean total-variation distance: {np.mean(distances):.3f}")
    print("Yardsticks: first sample 0.591, the others' mean 0.206, previous sample 0.140, others that day 0.132")


def relaxation(t, x, theta):
    """Each main taxon's log-ratio to the rest relaxes to one level before the challenge, and to another after it."""
    rate, before, after = theta.split(MAIN_TAXA, -1)
    level = before + (after - before) * torch.sigmoid(t - CHALLENGE_DAY)
    main_taxa = x[..., :-1]
    rest = x[..., -1:]
    slope = rate * (level - main_taxa + rest)
    return torch.cat([slope, torch.zeros_like(rest)], -1)


def predict_shares(reads, mouse, day, unseen, draws_to_average=16):
    """[samples, taxa] for the rows that are unseen, from the first of them and from all the other rows."""
    seen = ~unseen
    minor_reads = reads[:, MAIN_TAXA:]
    counts = np.column_stack([reads[:, :MAIN_TAXA], minor_reads.sum(1)])
    fit = tt.fit_ode_mixture(
        relaxation,
        day[seen],
        counts[seen],
        components=tt.Counts(),
        series=mouse[seen],
        prior=[LogNormal(torch.full((MAIN_TAXA,), -1.0), 0.7), Normal(torch.zeros(2 * MAIN_TAXA), 3)],
        initial_prior=[Normal(0, 5)] * MAIN_TAXA + [0],
        seed=0,
    )

    start = np.log(counts[unseen][0] + 0.5)  # half a read keeps an absent taxon finite
    draws = fit.theta.flatten(0, 1)
    thinned = draws[:: len(draws) // draws_to_average]
    paths = [tt.solve_ode(relaxation, day[unseen], start, theta) for theta in thinned]
    weights = torch.stack(paths).softmax(-1).mean(0).cpu().numpy()

    # The minor taxa share out their group as they do in the other mice.
    minor_shares = minor_reads[seen].sum(0) / minor_reads[seen].sum()
    return np.column_stack([weights[:, :MAIN_TAXA], weights[:, MAIN_TAXA:] * minor_shares])


def main():
    checks = {check.__name__: check for check in (against_numpyro, recovery, variants, mice)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=f"of {list(checks)}")
    for name in parser.parse_args().checks:
        checks[name]()


if __name__ == "__main__":
    main()
