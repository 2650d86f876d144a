import pytest

from fitline_models.core.documents import as_json
from fitline_models.core.errors import ConflictError, InputError, NotFoundError
from fitline_models.registry.store import Candidate, documents
from tests.support.building import fit_of
from tests.support.stores import homes, publish, some_fit


@pytest.fixture
def on_trial(store):
    publish(store, 1)
    publish(store, 2, live=False)
    store.set_candidate("price", 2, 10)
    return store


def changes(store):
    return [(each["action"], each["version"]) for each in as_json(documents.model_document(store, "price"))["history"]]


@pytest.mark.parametrize(
    ("end", "last"),
    [
        (lambda store: store.promote("price", 2), "promote"),
        (lambda store: store.stop_candidate("price"), "stop"),
        (lambda store: store.delete("price", 2), "stop"),
    ],
)
def test_promoting_stopping_or_deleting_it_ends_the_trial_in_the_history(on_trial, end, last):
    assert as_json(documents.model_document(on_trial, "price"))["candidate"] == {"version": 2, "percent": 10}
    end(on_trial)
    assert on_trial.state("price").candidate is None
    assert on_trial.stop_candidate("price") is None
    assert changes(on_trial) == [("promote", 1), ("candidate", 2), (last, 2)]


def test_it_outlasts_changes_to_other_versions_and_is_never_rolled_back_to(on_trial):
    on_trial.publish("price", some_fit())
    on_trial.delete("price", 3)
    on_trial.set_candidate("price", 2, 10)
    assert on_trial.rollback("price") == 1
    assert on_trial.state("price").candidate == Candidate(2, 10)
    assert changes(on_trial).count(("candidate", 2)) == 1


def test_what_cannot_be_the_candidate_is_refused(on_trial):
    on_trial.publish("price", fit_of(homes(rows=40), "area"), live=False)
    for number, percent, error, words in [
        (1, 0, ConflictError, "is live"),
        (4, 0, ConflictError, 'predicts "area"'),
        (9, 0, NotFoundError, "does not exist"),
        (3, 101, InputError, "0 to 100"),
        (3, float("nan"), InputError, "0 to 100"),
    ]:
        with pytest.raises(error, match=words):
            on_trial.set_candidate("price", number, percent)
    assert on_trial.state("price").candidate == Candidate(2, 10)
