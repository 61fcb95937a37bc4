"""The table of labels that the command writes."""

import pandas as pd
import pytest

from tasep_torch.cli.main import main
from tests.support.tracks import TRACKS


def test_the_command_keeps_ids_as_text(tmp_path):
    odd = {"car0": "=1+1", "car1": "007", "car2": "123456789012345678901234567890", "car3": "NA", "car4": "@x"}
    pd.concat([TRACKS, TRACKS.head(1).assign(id="glimpsed")]).replace(odd).rename(columns={"id": "who"}).to_csv(
        tmp_path / "a.csv"
    )
    arguments = ["identify", str(tmp_path / "a.csv"), "--id", "who", "--out", str(tmp_path / "b.csv")]
    main([*arguments, "--plot", str(tmp_path / "c.png")])
    table = pd.read_csv(tmp_path / "b.csv", dtype=str, keep_default_na=False)
    assert list(table) == ["id", "species", "probability"]
    assert table.id[:5].tolist() == ["'=1+1", "007", odd["car2"], "NA", "'@x"]
    assert set(table.species) == {"0", "1", ""}
    assert (tmp_path / "c.png").exists()
    with pytest.raises(SystemExit, match="exists"):
        main(arguments)
