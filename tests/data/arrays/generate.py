"""Writes this folder's files with NumPy itself, so that the readers meet another writer's bytes."""

from __future__ import annotations

import json
import struct
from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent
VALUES = np.arange(24).reshape(2, 3, 4)


def write_npy(name: str, array: np.ndarray, version: tuple[int, int]) -> None:
    with (FOLDER / name).open("wb") as file:
        np.lib.format.write_array(file, array, version)


def write_safetensors(name: str) -> None:
    first, second = VALUES.astype("<f4"), VALUES.astype(ml_dtypes.bfloat16)
    end = first.nbytes + second.nbytes
    header = {
        "__metadata__": {"format": "np"},
        "bias": {"dtype": "BF16", "shape": second.shape, "data_offsets": [first.nbytes, end]},
        "weight": {"dtype": "F32", "shape": first.shape, "data_offsets": [0, first.nbytes]},
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    contents = struct.pack("<Q", len(text)) + text + first.tobytes() + second.tobytes()
    (FOLDER / name).write_bytes(contents)


def main() -> None:
    write_npy("plain.npy", VALUES.astype("<f4"), (1, 0))
    write_npy("fortran.npy", np.asfortranarray(VALUES.astype("<i2")), (2, 0))
    write_npy("big_endian.npy", np.asfortranarray(VALUES.astype(">c8")), (3, 0))
    first, second = VALUES.astype(">f8"), VALUES.astype(ml_dtypes.bfloat16)
    np.savez(FOLDER / "stored.npz", arr_1=second, arr_0=first)
    np.savez_compressed(FOLDER / "compressed.npz", first, second)
    numbers = np.array([[5, 6, 7], [1, 2, 4]], "<f4")
    settings = np.array({"steps": 3})
    np.savez_compressed(FOLDER / "with_text.npz", *numbers, note="hello", settings=settings)
    write_safetensors("weights.safetensors")


if __name__ == "__main__":
    main()
