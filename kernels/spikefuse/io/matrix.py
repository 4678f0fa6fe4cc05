"""Weight matrices saved by `scipy.sparse.save_npz`."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from scipy import sparse

from spikefuse.io.network import MAX_CONNECTIONS, MAX_NEURONS, Network, NetworkFileError

_MAX_UNPACKED_BYTES = 24 * MAX_CONNECTIONS  # two indices and a weight of 8 bytes each
_MALFORMED = (
    *(AttributeError, EOFError, LookupError, NotImplementedError, TypeError, ValueError),
    *(zipfile.BadZipFile, zlib.error),
)


def read_matrix(path: str | Path) -> Network:
    """Read a square matrix in any of SciPy's formats: rows are sources, columns are targets.

    Repeated entries are added, and zeros are not connections.
    """
    try:
        matrix = _load(Path(path))
    except NetworkFileError as error:
        raise NetworkFileError(f"{path}: {error}") from None
    except OSError as error:
        raise NetworkFileError(f"{path}: {error.strerror or error}") from None
    except _MALFORMED as error:
        raise NetworkFileError(
            f"{path}: not a matrix written by scipy.sparse.save_npz ({error})"
        ) from None
    neurons = matrix.shape[0]
    targets = np.repeat(np.arange(neurons, dtype=np.int32), np.diff(matrix.indptr))
    return Network(neurons, matrix.indices.astype(np.int32), targets, matrix.data)


def _load(path: Path) -> sparse.csc_array:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
            raise NetworkFileError(f"unpacks to more than {_MAX_UNPACKED_BYTES:,} bytes")
    stored = sparse.load_npz(path)
    if stored.ndim != 2 or stored.shape[0] != stored.shape[1]:
        raise NetworkFileError(f"the matrix must be square, not {stored.shape}")
    if stored.shape[0] > MAX_NEURONS or stored.nnz > MAX_CONNECTIONS:
        raise NetworkFileError(
            f"{stored.shape[0]:,} neurons and {stored.nnz:,} connections; "
            f"the limits are {MAX_NEURONS:,} and {MAX_CONNECTIONS:,}"
        )
    if stored.dtype.kind not in "biuf":
        raise NetworkFileError(f"weights must be real numbers, not {stored.dtype}")
    if hasattr(stored, "check_format"):
        stored.check_format(full_check=True)  # SciPy's conversions trust the indices
    stored.data = stored.data.astype(np.float64)  # before repeats are added, or small types wrap
    matrix = sparse.csc_array(stored)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        raise NetworkFileError("a weight is NaN or infinite")
    return matrix
