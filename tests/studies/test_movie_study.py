"""The movie study, on a made-up corpus in which two words and the screens set the revenue."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

SCRIPT = Path(__file__).parents[2] / "examples" / "movie_study.py"
specification = importlib.util.spec_from_file_location("movie_study", SCRIPT)
study = importlib.util.module_from_spec(specification)
specification.loader.exec_module(study)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    rng, n = np.random.default_rng(0), 120
    loud, quiet = rng.random((2, n)) < 0.4
    screens, fillers = rng.integers(1, 3000, n), [f"word{k}" for k in range(60)]
    reviews = [
        " ".join(rng.permutation([*rng.choice(fillers, 20), *["sequel"] * a, *["subtitles"] * b]))
        for a, b in zip(loud.tolist(), quiet.tolist(), strict=True)
    ]
    meta = pd.DataFrame(
        {
            "id": range(n),
            "split": ["train"] * 70 + ["dev"] * 25 + ["test"] * 25,
            "running_time": rng.choice([90, 120, np.nan], n),
            "production_budget": rng.choice([1e6, 5e7, np.nan], n),
            "number_of_screens": screens,
            "genres": rng.choice(["Drama", "Drama|Comedy", ""], n),
            "rating": rng.choice(["R", "PG13", "PG-13"], n),
            "origins": rng.choice(["USA", "France"], n),
            "highest_grossing_actors": "",
            "oscar_winning_actors": "",
            **dict.fromkeys(study.COUNTS, 0),
            **{f"{day}_release": rng.integers(0, 2, n) for day in study.HOLIDAYS},
            "weekend_gross": 1e6 * (8 + 12 * loud - 7 * quiet + rng.random(n)) + 3000 * screens,
        }
    )
    path = tmp_path_factory.mktemp("movies")
    meta.to_csv(path / study.FILES[0], index=False)
    pd.DataFrame({"id": range(n), "reviews": reviews}).to_csv(path / study.FILES[1], index=False)
    return path


def test_it_finds_the_planted_words(folder, capsys):
    study.main([str(folder)])
    text = capsys.readouterr().out
    assert "Raise revenue: sequel (+" in text
    assert "Lower revenue: subtitles (-" in text
    errors = {
        line[:21].strip(): float(line[21:].split()[1])
        for line in text.splitlines()
        if line.startswith(("elastic net", "kernel SVR"))
    }
    assert errors["elastic net, both"] < 0.5 < errors["elastic net, text"]
    assert errors["kernel SVR, both"] < errors["elastic net, metadata"]


def test_no_choice_depends_on_the_test_movies(folder):
    movies = study.load(folder)
    chosen, without = (study.tune(rows)[0] for rows in (movies, movies[movies.split != "test"]))
    for name, one in chosen.items():
        assert one.setting == without[name].setting
        assert one.dev_error == pytest.approx(without[name].dev_error)
        assert one.gap <= 1e-8


def test_a_missing_file_says_where_to_look(tmp_path, capsys):
    with pytest.raises(SystemExit):
        study.main([str(tmp_path)])
    assert "where to get the data" in capsys.readouterr().err
