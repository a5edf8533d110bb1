"""The parameters of the scripts in python_states.jsonl, by name. Each function makes a new one."""

import h5py
import numpy as np
import pyarrow as pa


def doubled(x):
    return x * 2


def counted():
    yield from range(40)


class Scaler:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, x):
        return x * self.factor


def function(folder):
    return doubled


def generator(folder):
    return counted


def callable_object(folder):
    return Scaler(3)


def stream(folder):
    return pa.table({"id": range(40)}).to_reader(max_chunksize=7)


def large_hdf5(folder):
    with h5py.File(folder / "x.h5", "w") as file:
        file["x"] = np.arange(40)[:, None] + np.zeros(60_000, dtype=np.int64)
    return h5py.File(folder / "x.h5")["x"]
