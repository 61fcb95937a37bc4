"""A lattice gets the exact fit, as a diagram or as tracks."""

import numpy as np
import pandas as pd
import torch

import tasep_torch as tt
from tests.support.tracks import labels_of


def test_lattices_take_the_exact_route(tmp_path):
    run = tt.simulate(tt.TASEP(20, 0.8, [0.9, 0.6]), 300, seed=0, device="cpu")
    diagram = (run.diagram() > 0).numpy()
    exact = tt.identify(run.trials[0], 20, seed=0, device="cpu")
    np.save(tmp_path / "a.npy", diagram)
    np.savetxt(tmp_path / "b.txt", diagram)
    np.savetxt(tmp_path / "c.csv", diagram, "%d", ",")
    pd.DataFrame(diagram).to_csv(tmp_path / "d.csv")
    number, step, cell = tt.identify_tracks(diagram)._points.numpy()
    tracks = pd.DataFrame({"id": number, "time": step * 0.5, "x": 100 - 7.5 * cell})
    for source in diagram, tracks, *tmp_path.iterdir():
        found = tt.identify_tracks(source, seed=0, device="cpu")
        assert found.method == "lattice"
        assert torch.equal(found.labels, exact.labels)
        torch.testing.assert_close(found.probability, exact.probabilities.amax(1))


def test_a_lattice_ring():
    run = tt.simulate(tt.Ring(60, 20, [0.9, 0.5]), hops=200, seed=0, device="cpu")
    diagram = run.diagram(labels=torch.arange(20))
    step, cell = np.nonzero(diagram.numpy())
    tracks = pd.DataFrame({"id": diagram.numpy()[step, cell], "time": step, "cell": cell})
    assert labels_of(tracks).tolist() == run.species[0].tolist()


def test_long_particles_are_blocked_from_afar():
    run = tt.simulate(tt.TASEP(120, 0.8, [0.9, 0.4], particle_size=10), 40, seed=0, device="cpu")
    found = tt.identify_tracks(run.diagram().numpy(), seed=0, device="cpu")
    tracks = pd.DataFrame(found._points.numpy().T, columns=["id", "step", "cell"])
    from_tracks = tt.identify_tracks(tracks, seed=0, device="cpu")
    assert from_tracks.labels.tolist() == run.species[0].tolist()
    torch.testing.assert_close(from_tracks.speed, found.speed)


def test_a_log_of_hops_alone_has_the_same_species():
    run = tt.simulate(tt.TASEP(100, 0.3, [0.9, 0.4]), 30, seed=0, device="cpu")
    points = tt.identify_tracks(run.diagram().numpy(), seed=0, device="cpu")._points
    hops = pd.DataFrame(points.numpy().T, columns=["id", "step", "cell"]).drop_duplicates(["id", "cell"])
    assert labels_of(hops).tolist() == run.species[0].tolist()
