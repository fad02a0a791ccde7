"""Arrays: .npy, .npz, HDF5, and flat files of tokens."""

from dltui.kinds.media_knobs import COLUMNS, FILE_KNOBS, IMAGE_KNOBS, MAX_LENGTH
from dltui.workloads import Format, Kind, Knob, loader_knobs

KIND = Kind(
    name="arrays",
    body="dltui.kinds.arrays.body",
    formats=(
        Format("npy", ("npy",)),
        Format("npz", ("npz",)),
        Format("HDF5", ("h5", "hdf5", "hdf")),
        Format("token", ("bin",)),
    ),
    knobs=(
        *loader_knobs(),
        Knob(
            "sample",
            "auto",
            "Whether a sample is a row of an array, or a whole array.",
            choices=("auto", "row", "array"),
        ),
        MAX_LENGTH,
        Knob("dtype", "auto", "Of the tokens in a .bin file.", choices=("auto", "uint16", "uint32", "int64", "uint8")),
        COLUMNS,
        *IMAGE_KNOBS,
        *FILE_KNOBS,
    ),
)
