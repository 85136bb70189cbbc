import numpy as np
import pandas as pd
import pytest

import tamis
from tamis.estimators.loading import load_estimator
from tamis.persistence import StateFile
from tamis.serialization import StateReader
from tests.registry import every, groups

X = groups(300)[0]
FRAME = pd.DataFrame(X, columns=[*"abcd"])


def reload(model):
    return load_estimator(StateReader(model.to_state()))


@every("streams")
def test_parameters_features_and_fit_results_are_restored(case):
    model = case.make().fit(FRAME)
    loaded = reload(model)
    assert loaded.get_params() == model.get_params()
    assert list(loaded.feature_names_in_) == [*"abcd"]
    assert loaded.n_samples_seen_ == len(X)
    np.testing.assert_array_equal(getattr(loaded, "labels_", 0), getattr(model, "labels_", 0))


@every("streams")
def test_an_unfitted_estimator_is_restored(case):
    case.assert_same(reload(case.make()).partial_fit(X), case.make().partial_fit(X))


@every("streams")
def test_reading_a_result_does_not_change_the_file(case, tmp_path):
    model = case.make().partial_fit(X)
    model.save(tmp_path / "before")
    case.read(model)
    model.save(tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_the_exact_weights_of_fit_are_restored():
    model = tamis.Summarizer(5, random_state=0).fit(groups(30_000, spread=0.5)[0])
    loaded = reload(model)
    np.testing.assert_array_equal(loaded.weights_, model.weights_)
    assert loaded.score_ == model.score_


@pytest.mark.parametrize("is_fitted", [False, True])
def test_an_isolation_kernel_parameter_is_restored(is_fitted):
    kernel = tamis.IsolationKernel("box", psi=4, t=10, random_state=0)
    model = tamis.Summarizer(3, "diverse", kernel=kernel.fit(X) if is_fitted else kernel).fit(X)
    loaded = reload(model)
    assert loaded.kernel.as_kernel() == kernel.as_kernel()
    assert loaded.kernel_ == model.kernel_


def test_a_subclass_is_refused():
    class Subclass(tamis.Reservoir):
        pass

    with pytest.raises(tamis.InputError, match="holds no code"):
        Subclass().fit(X).to_state()


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"feature_count": 3, "feature_names": None}, "sketch"),
        ({"feature_names": ["a"]}, "feature_names"),
        ({"feature_count": None}, "feature_count"),
        ({"sketch": None}, "sketch"),
        ({"parameters": {"k": 0, "random_state": 0}}, "parameters"),
        ({"parameters": {"k": 3}}, "parameters.random_state"),
        ({"version": 2}, "version"),
        ({"type": "os.system"}, "type"),
    ],
)
def test_an_inconsistent_file_is_refused_by_file_and_field(tmp_path, changes, field):
    StateFile(path := tmp_path / "a.tamis").write(
        tamis.Reservoir(3).fit(FRAME).to_state() | changes
    )
    with pytest.raises(
        tamis.InputError, match=rf"a\.tamis: this state is invalid: state\.{field} "
    ):
        tamis.load(path)
