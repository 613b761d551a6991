import numpy as np
import pytest
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from gramfit._cli import main


def test_the_demo_prints_least_squares_and_draws(capsys, tmp_path, resize):
    resize(demo_rows=10_000)
    assert main(["demo", "--plot", str(tmp_path / "demo.png")]) == 0
    lines = capsys.readouterr().out.splitlines()
    table = {line[:13].strip(): line[13:].split() for line in lines}
    X, X_test, y, y_test = train_test_split(*load_diabetes(return_X_y=True, scaled=False), random_state=0)
    peer = linear_model.LinearRegression().fit(X, y)
    np.testing.assert_allclose(np.array(table["bmi"][:2], float), peer.coef_[2], atol=1e-4)
    assert table["held-out RMSE"][0] == f"{np.sqrt(np.mean((peer.predict(X_test) - y_test) ** 2)):.4f}"
    assert float(next(line for line in lines if "largest difference" in line).split()[-1]) < 1e-10
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_picture_without_a_suffix_is_a_png_in_any_folder(tmp_path, resize):
    resize(demo_rows=100)
    (tmp_path / "v1.2").mkdir()
    assert main(["demo", "--plot", str(tmp_path / "v1.2" / "demo")]) == 0
    assert (tmp_path / "v1.2" / "demo").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "message"), [("demo.doc", "cannot write a .doc"), ("no/demo.png", "does not exist")])
def test_a_picture_that_cannot_be_written_is_refused_before_the_work(name, message, capsys, tmp_path):
    assert main(["demo", "--plot", str(tmp_path / name)]) == 1
    out, err = capsys.readouterr()
    assert not out and message in err
