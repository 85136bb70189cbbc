import pytest
from sklearn.base import BaseEstimator
from sklearn.utils.estimator_checks import parametrize_with_checks

import tamis
from tests.registry import CASES

PUBLIC = [getattr(tamis, name) for name in tamis.__all__]
CLASSES = [each for each in PUBLIC if isinstance(each, type) and issubclass(each, BaseEstimator)]
# These take a signal, groups or a table, and not scikit-learn's rows of numbers.
CLASSES = [
    each
    for each in CLASSES
    if each not in (tamis.SeriesDetector, tamis.GroupDetector, tamis.TableEncoder)
]
# One check wants some of 300 clean rows to be called odd.
SETTINGS = {tamis.OutlierDetector: {"false_alarm_rate": 0.2}, tamis.IDK: {"false_alarm_rate": 0.2}}
VARIANTS = [tamis.Summarizer(3, "diverse"), tamis.SieveStreaming(3, tamis.Exemplar())]


@pytest.mark.filterwarnings("ignore::tamis.TamisWarning")
@parametrize_with_checks([each(**SETTINGS.get(each, {})) for each in CLASSES] + VARIANTS)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_every_estimator_that_streams_is_in_the_contract_and_fault_suites():
    streaming = {each for each in CLASSES if hasattr(each, "partial_fit")}
    assert {type(case.make()) for case in CASES} >= streaming
