"""A measurement's tables and plots."""

import pytest

import tasep_torch as tt


def test_profiles_as_a_table_leave_out_cells_that_a_lattice_lacks():
    stats = tt.measure(tt.TASEP([3, 2], [0.5, 0.7], [0.9, 0.6]), precision=0.1, seed=0)
    table = stats.profile_frame()
    assert table[["length", "alpha", "cell"]].values.tolist() == [
        [3, 0.5, 0],
        [3, 0.5, 1],
        [3, 0.5, 2],
        [2, 0.7, 0],
        [2, 0.7, 1],
    ]
    assert table["density_1"].iloc[-1] == stats.species_density[1, 1, 1]
    assert table["blocked"].iloc[0] == stats.blocked[0, 0]
    assert "current_profile" not in table
    assert stats.to_frame()["current_1_error"].tolist() == stats.species_current_error[:, 1].tolist()


def test_the_table_of_profiles_has_the_current_where_particles_drop_off():
    stats = tt.measure(tt.TASEP(3, 0.5, detach=0.2, update="continuous"), precision=0.1, seed=0)
    assert stats.profile_frame()["current_profile"].tolist() == stats.current_profile.tolist()


@pytest.mark.parametrize(
    ("model", "label"),
    [
        (tt.TASEP(3, [0.2, 0.5], 0.9), "alpha"),
        (tt.TASEP(3, 0.5, [[0.9, 0.6], [0.9, 0.3]]), "index 0"),
        (tt.TASEP(3, [[0.2], [0.5]], [[0.9, 0.6], [0.9, 0.3]]), "index 0"),
    ],
)
def test_a_plot_runs_along_the_parameters_that_vary_or_else_along_indices(model, label):
    assert tt.measure(model, precision=0.1, seed=0).plot().axes[0].get_xlabel() == label
