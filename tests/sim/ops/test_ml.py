"""ai.onnx.ml: models that scikit-learn trained, and the corners that converters do not reach."""

import numpy as np
import pytest
from scipy import special
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm
from sklearn.impute import SimpleImputer

import onnxprobe
from support.helpers import random_array
from support.operators import Case, Subject, assert_close, from_text, strings

TRAIN, TEST = random_array(120, 5, seed=1), random_array(40, 5, seed=2)
TARGET = TRAIN[:, 0] + TRAIN[:, 1] * TRAIN[:, 2]
SMALL = {"n_estimators": 8, "max_depth": 4, "random_state": 0}


def ml(op_type, *inputs, opset=1, **attributes):
    return Case(op_type, inputs, opset=17, domain="ai.onnx.ml", domain_version=opset, **attributes)


def converted(estimator, x=TEST, **options):
    model = to_onnx(estimator, x, options=options or None, target_opset={"": 17, "ai.onnx.ml": 3})
    return Subject(model, {"X": x})


def classes(labels):
    cuts = np.quantile(TARGET, np.arange(1, len(labels)) / len(labels))
    return np.array(labels)[np.digitize(TARGET, cuts)]


@pytest.mark.parametrize("labels", [[3, 8], ["c", "a", "d", "b"]], ids=["two", "four"])
@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.RandomForestClassifier(**SMALL),
        ensemble.GradientBoostingClassifier(**SMALL),
        linear_model.LogisticRegression(),
    ],
    ids=repr,
)
def test_classifiers(estimator, labels):
    estimator.fit(TRAIN, classes(labels))
    shares = estimator.predict_proba(TEST)
    case = converted(estimator, zipmap=False).gives(estimator.predict(TEST), shares)
    case.passes_check().assert_bounds_are_tight()
    maps = [dict(zip(estimator.classes_.tolist(), row, strict=True)) for row in shares]
    converted(estimator).gives(estimator.predict(TEST), maps).passes_check()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("labels", [[3, 8], [0, 1, 2, 3]], ids=["two", "four"])
@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_support_vector_classifiers(kernel, probability, labels):
    estimator = svm.SVC(kernel=kernel, coef0=0.3, probability=probability, random_state=0)
    case = converted(estimator.fit(TRAIN, classes(labels)), zipmap=False)
    chosen, scores = case.passes_check().assert_bounds_are_tight().simulate()
    assert_close(chosen, estimator.predict(TEST))
    if probability:
        assert_close(scores, estimator.predict_proba(TEST), 1e-5, 1e-5, same_type=False)


@pytest.mark.parametrize(
    "estimator",
    [
        ensemble.ExtraTreesRegressor(**SMALL),
        ensemble.GradientBoostingRegressor(**SMALL),
        linear_model.Ridge(),
        svm.SVR(),
        svm.SVR(kernel="poly"),
    ],
    ids=repr,
)
def test_regressors(estimator):
    expected = estimator.fit(TRAIN, TARGET).predict(TEST)[:, None]
    converted(estimator).gives(expected).passes_check().assert_bounds_are_tight()


@pytest.mark.parametrize(
    ("transformer", "x"),
    [
        (preprocessing.StandardScaler(), TEST + 3),
        (preprocessing.Normalizer("l1"), TEST),
        (preprocessing.Normalizer("l2"), TEST * (TEST[:, :1] > 0)),
        (preprocessing.Normalizer("max"), abs(TEST)),
        (SimpleImputer(), np.where(TEST > 1, np.nan, TEST)),
        (preprocessing.OneHotEncoder(sparse_output=False), (TEST * 2).astype(np.int64)),
        (preprocessing.OrdinalEncoder(), (TEST * 2).astype(np.int64)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_transformers(transformer, x):
    expected = transformer.fit_transform(x)
    converted(transformer, x).gives(expected).passes_check().assert_bounds_are_tight()


@pytest.mark.parametrize(
    "case",
    [
        ml("ArrayFeatureExtractor", TEST[0], [4, 0]),
        ml("ArrayFeatureExtractor", strings("a", "b", "c", "d").reshape(2, 2), [1]),
        ml("Binarizer", TEST, threshold=0.5),
        ml("FeatureVectorizer", TEST, -TEST, inputdimensions=[7, 2]),
        ml("CategoryMapper", [2, 5], cats_int64s=[1, 2], cats_strings=["a", "b"]),
        ml("CategoryMapper", strings("b", ""), cats_int64s=[1, 2], cats_strings=["a", "b"]),
        ml("LabelEncoder", [1, 7], classes_strings=["a", "b"], default_string="?"),
        ml(
            "LabelEncoder",
            np.float32([np.nan, -0.0, 2]),
            opset=4,
            keys_floats=[0.0, np.nan],
            values_int64s=[5, 6],
        ),
        ml("OneHotEncoder", np.float32([[2.7, 9]]), cats_int64s=[1, 2]),
        ml("Imputer", [[0, 4], [3, 0]], imputed_value_int64s=[7, 8]),
        ml(
            "SVMRegressor",
            TEST,
            coefficients=TRAIN[0].tolist(),
            rho=[0.1],
            one_class=1,
            kernel_params=[0.0] * 3,
        ),
    ],
    ids=lambda case: case.op_type,
)
def test_against_onnx_runtime(case):
    case.agrees_with_ort().passes_check()


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("DictVectorizer<int64_vocabulary = [3, 9, 1]>", [1.5, 0, -2.5]),
        ('CastMap<cast_to = "TO_FLOAT">', [-2.5, 1.5]),
        ('CastMap<map_form = "SPARSE", max_map = 5>', [0, -2.5, 0, 1.5, 0]),
    ],
)
def test_maps_become_rows(call, expected):
    text = f"""<ir_version: 8, opset_import: ["ai.onnx.ml" : 1, "" : 17]>
        g (map(int64, float) x) => (float[1,N] y) {{ y = ai.onnx.ml.{call}(x) }}"""
    from_text(text, x={3: np.float32(1.5), 1: np.float32(-2.5)}).gives(np.array([expected]))


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("LOGISTIC", special.expit),
        ("PROBIT", special.ndtri),
        ("SOFTMAX", special.softmax),
        ("SOFTMAX_ZERO", lambda x: special.softmax(np.where(x == 0, -np.inf, x))),
    ],
)
def test_post_transforms(transform, expected):
    x = np.float32([[0, 1e-30, 1e-3, 0.4, 0.5, 0.9999]])
    identity = np.eye(6).ravel().tolist()
    case = ml("LinearRegressor", x, targets=6, coefficients=identity, post_transform=transform)
    case.gives(expected(x.astype(np.float64)), tolerance=1e-7).assert_bounds_are_tight()


@pytest.mark.parametrize(("gap", "tied"), [(1e-7, True), (1e-3, False)])
def test_a_label_may_flip_only_at_a_tie(gap, tied):
    case = ml(
        "LinearClassifier",
        np.float32([[1, 1 + gap, 0]]),
        outputs=2,
        coefficients=np.eye(3).ravel().tolist(),
        classlabels_ints=[10, 30, 20],
    )
    label, scores = case.simulate()
    assert label == [30]
    assert case.accepts(np.array([10]), scores) == tied
    assert not case.accepts(np.array([20]), scores)


def stumps(x, **changes):
    """Two trees of one test each, whose leaves hold 1 and 2, and 40 and -80."""
    attributes = {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_featureids": [0] * 6,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF", "BRANCH_GT", "LEAF", "LEAF"],
        "nodes_values": [1.0, 0, 0, 0, 0, 0],
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
        "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0],
        "target_treeids": [0, 0, 1, 1],
        "target_nodeids": [1, 2] * 2,
        "target_ids": [0] * 4,
        "target_weights": [1.0, 2, 40, -80],
        "base_values": [0.5],
        "n_targets": 1,
    }
    return ml("TreeEnsembleRegressor", np.float32(x)[:, None], **attributes | changes)


@pytest.mark.parametrize(
    ("name", "aggregate"), [("SUM", np.sum), ("AVERAGE", np.mean), ("MIN", np.min), ("MAX", np.max)]
)
def test_tree_aggregates_and_missing_values(name, aggregate):
    leaves = [[1, -80], [1, 40], [2, 40], [1, -80]]
    case = stumps([0, 1, 2, np.nan], aggregate_function=name)
    case.gives(aggregate(leaves, 1, keepdims=True) + 0.5).passes_check()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0] * 6}, "tree 0 has a cycle"),
        ({"nodes_modes": ["BRANCH_LEQ"] * 6}, "has a cycle"),
        ({"nodes_falsenodeids": [7] * 6}, "tree 0 has no node 7"),
        ({"nodes_featureids": [1] * 6}, "tests feature 1, but the input has 1"),
        ({"target_ids": [0, 0, 0, -1]}, "target_ids holds -1"),
        ({"nodes_values": [1.0]}, "nodes_values has 1 entries, but needs 6"),
    ],
)
def test_broken_trees_are_named(changes, message):
    with pytest.raises(onnxprobe.Error, match=message):
        stumps([0], **changes).simulate()
