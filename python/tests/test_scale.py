"""Sparse matrices, and data on a Dask cluster."""

import os
import signal

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.linear_model import Ridge

from oneuron import NeuronClassifier, NeuronRegressor, _dask


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize(("link", "columns"), [("tanh", 30), ("spline", 30), ("silu", 300)])
def test_sparse_data_give_the_dense_fit(layout, link, columns):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((6000, columns)) * (rng.random((6000, columns)) < 3 / columns)
    y = special.expit(x @ rng.standard_normal(columns)) + 0.02 * rng.standard_normal(6000)
    actual, dense = (NeuronRegressor(link).fit(inputs, y) for inputs in (layout(x), x))
    assert_allclose(actual.predict(layout(x)), dense.predict(x), atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_a_sinusoid_is_recovered_among_hundreds_of_sparse_columns(seed):
    rng = np.random.default_rng(seed)
    x = sparse.random_array((2400, 300), density=0.1, format="csr", rng=rng, data_sampler=rng.standard_normal)
    weights = rng.standard_normal(300)
    weights /= np.std(x @ weights)
    y = np.sin(2 * x @ weights) + 0.03 * rng.standard_normal(2400)
    model = NeuronRegressor("sin(2*z)", fit_scale=False, fit_offset=False).fit(x, y)
    assert abs(np.corrcoef(model.coef_, weights)[0, 1]) > 0.99


def test_a_hundred_thousand_sparse_columns_need_no_matrix():
    rng = np.random.default_rng(0)
    x = sparse.random_array((50_000, 100_000), density=1e-4, format="csr", rng=rng)
    y = x @ rng.standard_normal(100_000)
    model = NeuronRegressor("identity", alpha=1e-5).fit(x, y)
    assert_allclose(model.predict(x), Ridge(0.5, tol=1e-10).fit(x, y).predict(x), atol=1e-3)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def make_problem(row_count=40_000):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((row_count, 5))
    return x, np.abs(x @ [0.5, -0.5, 0.3, 0.1, 0.6]) + 0.1 * rng.standard_normal(row_count)


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "convex"},
        {"activation": "spline", "linear": 2},
        {"activation": "exp(-z^2); identity", "loss": "huber"},
    ],
    ids=str,
)
def test_sums_and_shapes_are_the_same_on_dask_and_sparse_rows(options):
    x, y = make_problem(12_000)
    expected = NeuronRegressor(**options).fit(x, y).predict(x)
    for stored in (dask.array.from_array(x, chunks=(5000, 5)), sparse.csr_array(x)):
        assert np.std(NeuronRegressor(**options).fit(stored, y).predict(x) - expected) < 2e-3


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("options", [{}, {"activation": "abs"}, {"activation": "square", "alpha": 0.01, "l1_ratio": 1}])
def test_a_dask_array_gives_the_fit_in_memory(options):
    x, y = make_problem()
    distributed = dask.array.from_array(x, chunks=(9000, 3))
    actual, expected = NeuronRegressor(**options).fit(distributed, y), NeuronRegressor(**options).fit(x, y)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-7)
    assert_allclose(actual.predict(distributed).compute(), expected.predict(x), atol=1e-6)


@pytest.mark.usefixtures("client")
def test_a_dask_frame_with_labels_gives_the_fit_in_memory():
    x, y = make_problem()
    table = pd.DataFrame(x, columns=list("abcde")).assign(
        e=np.where(x[:, 4] > 0, "up", "down"), y=np.where(y > 0.7, "far", "near")
    )
    distributed = dask.dataframe.from_pandas(table, npartitions=4)
    actual, expected = (
        NeuronClassifier("exp(-z^2)").fit(frame.drop(columns="y"), frame.y) for frame in (distributed, table)
    )
    assert actual.features_ == [*"abcd", "e=up"]
    assert actual.deviance_ == pytest.approx(expected.deviance_, rel=2e-11)  # the solver's tolerance at this size
    assert_allclose(actual.coef_, expected.coef_, atol=1e-7)
    assert_array_equal(
        actual.predict(distributed.drop(columns="y")).compute(), expected.predict(table.drop(columns="y"))
    )


def test_a_fit_survives_a_killed_worker_and_fetches_only_a_sample(client, monkeypatch):
    x, y = make_problem(200_000)
    response_sizes, to_shards = [], _dask.Blocks.to_shards

    def instrumented_to_shards(*arguments):
        shard_count, broadcast = to_shards(*arguments)

        def instrumented_broadcast(request):
            if len(response_sizes) == 3:
                os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
            responses = broadcast(request)
            response_sizes.append(sum(map(len, responses)))
            return responses

        return shard_count, instrumented_broadcast

    monkeypatch.setattr(_dask.Blocks, "to_shards", instrumented_to_shards)
    model = NeuronRegressor("square").fit(dask.array.from_array(x, chunks=(25_000, 5)), y)
    assert len(response_sizes) > 3
    assert sum(response_sizes) < 0.05 * x.nbytes
    assert_allclose(model.coef_, NeuronRegressor("square").fit(x, y).coef_, atol=1e-8)


@pytest.mark.usefixtures("client")
def test_a_bad_value_on_a_worker_is_located():
    x, y = make_problem()
    x[31_234, 2] = np.nan
    with pytest.raises(ValueError, match="`x2` is NaN in row 31234"):
        NeuronRegressor("abs").fit(dask.array.from_array(x, chunks=(9000, 5)), y)


def make_mixed_table(row_count=4000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"a": rng.standard_normal(row_count), "key": rng.integers(0, 50, row_count), "w": rng.random(row_count)}
    )
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 99, row_count), "D")
    table["kind"] = rng.choice(["up", "down"], row_count)
    noise = rng.standard_normal(row_count) / table.w**0.5
    return table.assign(y=20 * table.a + table.day.dt.day_of_year + 9 * (table.kind == "up") + noise)


WITHOUT_CLUSTER = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
SHUFFLES = {
    "read_parquet": lambda frame: frame,
    "set_index": lambda frame: frame.set_index("key"),
    "sort_values": lambda frame: frame.sort_values("key"),
    "shuffle": lambda frame: frame.shuffle("key", ignore_index=True),
    "merge": lambda frame: frame.merge(frame[["key"]].drop_duplicates(), on="key", broadcast=False),
}


@pytest.mark.parametrize("memory_fraction", [0.25, 0])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_shuffled_rows_stay_with_their_targets_and_weights(shuffle, memory_fraction, tmp_path, monkeypatch):
    monkeypatch.setattr(_dask, "_MAX_MEMORY_FRACTION", memory_fraction)
    table, inputs = make_mixed_table(), ["a", "day", "kind"]
    dask.dataframe.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    expected = NeuronRegressor("identity").fit(table[inputs], table.y, table.w)
    with dask.config.set(WITHOUT_CLUSTER):
        frame = SHUFFLES[shuffle](dask.dataframe.read_parquet(tmp_path))
        actual = NeuronRegressor("identity").fit(frame[inputs], frame.y, frame.w)
        assert actual.score(frame[inputs], frame.y) == pytest.approx(expected.score(table[inputs], table.y))
        assert_allclose(np.sort(actual.predict(frame[inputs]).compute()), np.sort(actual.predict(table[inputs])))
    assert_allclose(actual.coef_, expected.coef_)


def test_arrays_shuffled_independently_are_rejected():
    with dask.config.set(WITHOUT_CLUSTER):
        frame = dask.dataframe.from_pandas(make_mixed_table(), npartitions=4).shuffle("key")
        with pytest.raises(ValueError, match="shuffled apart"):
            NeuronRegressor("identity").fit(frame[["a"]].to_dask_array(lengths=True), frame.y.to_dask_array(True))


def test_without_a_cluster_each_partition_is_read_once():
    table, reads = make_mixed_table(80_000), []

    def read_partition(k):
        reads.append(k)
        return table[k::4]

    with dask.config.set(WITHOUT_CLUSTER):
        frame = dask.dataframe.from_map(read_partition, range(4), meta=table[:0])
        NeuronClassifier("sigmoid").fit(frame[["a", "kind"]], frame.y > 50)
    assert sorted(reads) == [0, 1, 2, 3]
