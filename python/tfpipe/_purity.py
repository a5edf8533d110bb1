"""The parts of Python and NumPy that are known to compute from their arguments alone. A cache trusts nothing else."""

from types import ModuleType
from typing import Any

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Every function and class of these modules. Those with an underscore are the compiled halves of the others.
WHOLE_MODULES = _words(
    "abc base64 binascii bisect cmath collections collections.abc copy copyreg dataclasses decimal enum fractions "
    "functools hashlib heapq html itertools json json.decoder json.encoder math re string struct textwrap typing "
    "unicodedata zlib _abc _bisect _blake2 _collections _functools _hashlib _heapq _json _struct"
)
BUILTINS = _words(
    "abs all any ascii bin bool bytearray bytes callable chr classmethod complex dict divmod enumerate filter float "
    "format frozenset hasattr hex int isinstance issubclass iter len list map max memoryview min next object oct ord "
    "pow print property range repr reversed round set slice sorted staticmethod str sum super tuple type zip "
    "NoneType NotImplementedType dict_items dict_keys dict_values mappingproxy"
)
OPERATORS = _words(
    "abs add and_ concat contains eq floordiv ge getitem gt index invert itemgetter le lshift lt matmul mod mul ne neg "
    "not_ or_ pos pow rshift sub truediv truth xor"
)
# Besides these, NumPy's own ufuncs, its types of numbers and text, and the functions that compute on arrays.
NUMPY = _words(
    "arange array asanyarray asarray ascontiguousarray bartlett blackman dtype empty errstate eye finfo frombuffer "
    "fromiter full hamming hanning identity iinfo indices isscalar issubdtype kaiser ndarray ndenumerate ndindex ones "
    "promote_types tri tril_indices triu_indices vectorize zeros fftfreq rfftfreq"
)
NUMPY_MODULES = _words("numpy numpy.char numpy.fft numpy.linalg numpy.strings numpy.lib numpy.lib.stride_tricks")
# The kind of function that NumPy lets an array's own class take over, such as `np.mean`.
ARRAY_FUNCTION = type(np.mean)
# NumPy reads the clock when it makes a time of these words.
CLOCK_WORDS = _words("now today")


def is_trusted_module(name: object) -> bool:
    """Whether it has anything that is trusted."""
    return name in WHOLE_MODULES or name in NUMPY_MODULES or name in ("builtins", "operator", "types")


def is_trusted(value: Any) -> bool:
    """Whether a module, a function or a class is on the list."""
    if isinstance(value, ModuleType):
        return is_trusted_module(value.__name__)
    if isinstance(value, np.ufunc):
        return getattr(np, value.__name__, None) is value
    module = getattr(value, "__module__", None) or "builtins"
    name = getattr(value, "__name__", None)
    is_class = isinstance(value, type)
    if module == "builtins":
        return name in BUILTINS or (is_class and issubclass(value, Exception))
    if module in ("operator", "_operator"):
        return name in OPERATORS
    if module.partition(".")[0] == "numpy" and "random" not in module:
        is_scalar_type = is_class and issubclass(value, np.number | np.bool_ | np.character)
        return name in NUMPY or is_scalar_type or isinstance(value, ARRAY_FUNCTION)
    return module in WHOLE_MODULES or (module, name) in (("types", "SimpleNamespace"), ("argparse", "Namespace"))
