"""Which of scikit-learn's classes and functions take `random_state`."""

from __future__ import annotations

import ast
import re

from samebits.edits.change import imported
from samebits.edits.editing import argument
from samebits.remedies.library_edits.calls import name_of

_SHUFFLING = "(Stratified)?(Group)?KFold|learning_curve"  # a seed without `shuffle` is an error
DRAWING = (
    "(AdaBoost|Bagging|DecisionTree|ExtraTrees?|(Hist)?GradientBoosting|MLP|PassiveAggressive"
    "|RandomForest|SGD)(Classifier|Regressor)|(RANSAC|TheilSen)Regressor|OutputCodeClassifier"
    "|(Linear|Nu)?SVC|LinearSVR|SGDOneClassSVM|IsolationForest|RandomTreesEmbedding|BernoulliRBM"
    "|(Bisecting|MiniBatch)?KMeans|(Bayesian)?GaussianMixture|AffinityPropagation"
    "|Spectral(Biclustering|Clustering|Coclustering|Embedding)|EllipticEnvelope|MinCovDet"
    "|(MiniBatch)?(DictionaryLearning|NMF|SparsePCA)|FastICA|TruncatedSVD|LatentDirichletAllocation"
    "|TSNE|MDS|LocallyLinearEmbedding|Nystroem|(RBF|SkewedChi2|Parameter)Sampler"
    "|(Gaussian|Sparse)RandomProjection|PolynomialCountSketch|PatchExtractor"
    "|RandomizedSearchCV|Halving(Grid|Random)SearchCV|Repeated(Stratified)?KFold"
    f"|(Group|Stratified)?ShuffleSplit|{_SHUFFLING}|train_test_split|resample|shuffle"
    "|permutation_importance|mutual_info_(classif|regression)|randomized_svd|k_means"
    "|kmeans_plusplus|spectral_(clustering|embedding)|fastica|smacof|extract_patches_2d"
    "|make_(blobs|circles|moons|(multilabel_)?classification|regression|friedman[123]|s_curve"
    "|swiss_roll|gaussian_quantiles|hastie_10_2|low_rank_matrix|spd_matrix|biclusters|checkerboard)"
)
# These draw only under some of their options, or from large data.
SELDOM = (
    "(Kernel)?PCA|LogisticRegression(CV)?|Ridge(Classifier)?|(MultiTask)?(ElasticNet|Lasso)(CV)?"
    "|GaussianProcess(Classifier|Regressor)|DummyClassifier|(Classifier|Regressor)Chain"
    "|QuantileTransformer|KBinsDiscretizer|IterativeImputer|NeighborhoodComponentsAnalysis"
    "|silhouette_score|quantile_transform"
)


def likeliest_first(calls: list[ast.Call]) -> list[list[ast.Call]]:
    """Group the calls to seed: those that always draw, and then all that may."""
    calls = [c for c in calls if not re.fullmatch(_SHUFFLING, name_of(c)) or _shuffles(c)]
    return [[call for call in calls if not re.fullmatch(SELDOM, name_of(call))], calls]


def as_generator(seed: str) -> str:
    """Write a `random_state` that goes on from one use to the next."""
    return f"{imported('numpy.random.RandomState')}({seed})"


def _shuffles(call: ast.Call) -> bool:
    given = argument(call, "shuffle")
    return bool(given.value if isinstance(given, ast.Constant) else given)
