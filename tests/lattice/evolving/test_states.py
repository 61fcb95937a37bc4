"""What the result shows and saves."""

import numpy as np
import pytest
import torch

import tasep_torch as tt

OPTIONS = {"lattices": 5, "seed": 0, "device": "cpu"}
LANES = tt.TASEP([4, 6], 0.5, [0.9, 0.6], update="continuous")


def test_the_table_has_a_row_for_each_member_time_and_site():
    states = tt.evolve(LANES, [1, 2.5, 9], initial_density=0.5, **OPTIONS)
    table = states.to_frame().set_index(["length", "time", "site"])
    assert len(table) == 3 * (4 + 6)
    row = table.loc[6, 2.5, 3]
    assert row["density_1"] == states.species_density[1, 1, 1, 3]
    assert row["density_error"] == states.density_error[1, 1, 3]
    assert row["mean_crossings"] == states.mean_crossings[1, 1]
    assert tt.evolve(tt.Step(2), 1, **OPTIONS).to_frame()["site"].tolist() == [-2, -1, 0, 1, 2]


def test_the_means_alone_survive_a_file(tmp_path):
    states = tt.evolve(tt.Step(4, [[0.3], [0.6]]), [2, 5], keep_cells=False, **OPTIONS)
    states.save(tmp_path / "states.pt")
    loaded = tt.load(tmp_path / "states.pt", device="cpu")
    assert loaded.cells is None
    assert "only the means" in repr(loaded)
    assert torch.equal(tt.evolve(loaded.model, loaded.times, **OPTIONS).species_density, loaded.species_density)


def test_profiles_are_drawn_by_member_species_and_time():
    states = tt.evolve(LANES, np.arange(50), **OPTIONS)
    panels = states.plot().axes
    assert [panel.get_title("left") for panel in panels[2:4]] == ["length = 4, species 1", "length = 6, all"]
    assert [panels[0].lines[index].get_label() for index in (0, -1)] == ["t = 0", "t = 49"]
    assert np.array_equal(panels[2].lines[-1].get_ydata(), states.species_density[0, -1, 1, :4])
    assert len(states.plot(member=1).axes) == 3
    with pytest.raises(ValueError, match="member is 2"):
        states.plot(member=2)


def test_a_diagram_shows_a_lattice_or_the_mean():
    states = tt.evolve(LANES, [2, 4, 6], **OPTIONS)
    (image,) = states.plot_diagram(3, member=1).axes[0].images
    assert np.array_equal(image.get_array(), states.cells[3, 1].T)
    assert list(image.get_extent()) == [1, 7, -0.5, 5.5]
    uneven = tt.evolve(tt.Step(3), [0, 1, 1, 9], keep_cells=False, **OPTIONS)
    (mesh,) = uneven.plot_diagram().axes[0].collections
    assert np.array_equal(mesh.get_array(), uneven.density.T)
    with pytest.raises(ValueError, match="lattice is 5"):
        states.plot_diagram(5)
