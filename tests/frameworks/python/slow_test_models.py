"""Digests of fitted models, tokenizers and studies."""

import copy

import lightgbm
import numpy as np
import optuna
import pytest
import tokenizers
import xgboost
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    linear_model,
    model_selection,
    neighbors,
    neural_network,
    pipeline,
    preprocessing,
    svm,
)
from sklearn.feature_extraction.text import TfidfVectorizer

from samebits.compare.contrast import describe
from samebits.frameworks.python.values import arrays_in, look, snapshot

MODELS = {
    "forest": lambda: ensemble.RandomForestClassifier(3, random_state=0),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
    "histograms": lambda: ensemble.HistGradientBoostingClassifier(max_iter=2, random_state=0),
    "pipeline": lambda: pipeline.make_pipeline(
        preprocessing.StandardScaler(), decomposition.PCA(2), linear_model.LogisticRegression()
    ),
    "sgd": lambda: linear_model.SGDClassifier(random_state=0),
    "svm": svm.SVC,
    "mlp": lambda: neural_network.MLPClassifier(3, tol=1, random_state=0),
    "neighbours": lambda: neighbors.KNeighborsClassifier(algorithm="kd_tree"),
    "k-means": lambda: cluster.KMeans(2, random_state=0),
    "search": lambda: model_selection.GridSearchCV(linear_model.Ridge(), {"alpha": [1, 2]}, cv=2),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=2, n_jobs=1),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=2, n_jobs=1, verbose=-1),
}


def data(seed):
    rows = np.random.default_rng(seed).normal(size=(80, 3))
    return rows, (rows[:, 0] > 0).astype(int)


@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_digested_by_what_it_learnt(name):
    one, again, other = (MODELS[name]().fit(*data(seed)) for seed in (0, 0, 1))
    seen, held = look(one), list(arrays_in(one))
    assert seen.is_whole and not seen.is_opaque
    assert (seen, held) == (look(again), list(arrays_in(again)))
    assert seen.digest != look(other).digest and held != list(arrays_in(other))
    assert describe(snapshot(one), snapshot(again)) is None
    assert describe(snapshot(one), snapshot(other)).words.startswith("in `")
    assert np.array_equal(one.predict(data(2)[0]), again.predict(data(2)[0]))
    assert look(one).digest == seen.digest


def test_a_vectorizer_and_its_words_count_whatever_they_are():
    one, again, other = (TfidfVectorizer().fit([f"duration {x}"]) for x in ("aa", "aa", "zz"))
    assert look(one) == look(again) != look(other)


def test_the_path_to_a_models_last_bits():
    model = linear_model.Ridge().fit(*data(0))
    other = copy.deepcopy(model)
    other.coef_[1] = np.nextafter(other.coef_[1], 9)
    words = "in `coef_`, the last bits of 1 of 3 values, by at most 1 ulp"
    assert describe(snapshot(model), snapshot(other)) == ("last bits", words)


def tokenizer_of(*words):
    vocabulary = {word: number for number, word in enumerate(["[UNK]", *"abcdef", *words])}
    return tokenizers.Tokenizer(tokenizers.models.WordPiece(vocabulary))


def test_a_tokenizer_is_digested_by_its_vocabulary():
    one = tokenizer_of("##ing", "##s")
    assert look(one) == look(tokenizer_of("##ing", "##s"))
    assert look(one.encode("as")) == look(one.encode("as")) != look(one.encode("bs"))
    assert not look([one, one.encode("as")]).is_opaque
    others = tokenizer_of("##s", "##ing"), tokenizer_of("##ing", "##s", "##ed")
    assert [describe(snapshot(one), snapshot(other)).words for other in others] == [
        "in `vocab`, the same keys with other values: 2 of 9",
        "in `vocab`, other keys: 1 of 10 is in one run only, such as '##ed'",
    ]


def test_a_study_is_digested_by_its_trials():
    def study(seed):
        made = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed))
        made.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=3)
        return made

    assert look(study(0)) == look(study(0)) != look(study(1))
    assert not look(study(0)).is_opaque
