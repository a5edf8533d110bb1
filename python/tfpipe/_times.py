"""Times between Python's and NumPy's forms and a script's dtypes."""

import datetime
import functools
from typing import Any

import numpy as np

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


@functools.cache
def _zone(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.UTC
    if name[0] in "+-":
        return datetime.timezone(int(f"{name[0]}1") * datetime.timedelta(hours=int(name[1:3]), minutes=int(name[4:])))
    import zoneinfo

    return zoneinfo.ZoneInfo(name)


def in_zone(since_epoch: datetime.timedelta, zone: str) -> datetime.datetime:
    return (EPOCH + since_epoch).astimezone(_zone(zone))


def time_parts(value: Any) -> tuple[str, tuple[int, ...], Any, bool] | None:
    """The dtype, shape and bytes of a time or an array of them, as for any array. None for other values."""
    kind, zone = "", ""
    if isinstance(value, datetime.datetime | datetime.timedelta) and hasattr(value, "asm8"):
        counts = value.asm8  # pandas has nanoseconds, and gives them in UTC.
    elif isinstance(value, datetime.datetime) and value.tzinfo:
        counts = np.datetime64(value.astimezone(datetime.UTC).replace(tzinfo=None), "us")
    elif isinstance(value, datetime.date):
        counts = np.datetime64(value)
    elif isinstance(value, datetime.timedelta):
        counts = np.timedelta64(value, "us")
    elif isinstance(value, datetime.time):
        since_midnight = datetime.datetime.combine(EPOCH, value, datetime.UTC) - EPOCH
        kind, counts = "time_of_day", np.timedelta64(since_midnight, "us")
    elif isinstance(value, np.ndarray) and value.dtype.kind in "mM":
        counts = value
    else:
        return None
    if isinstance(value, datetime.datetime) and value.tzinfo:
        zone = f', "{getattr(value.tzinfo, "key", None) or "UTC"}"'
    times = np.asarray(counts)
    unit = np.datetime_data(times.dtype)[0]
    if unit in ("ps", "fs", "as") or (times.dtype.kind == "m" and unit in ("Y", "M", "generic")):
        raise TypeError(f"a script can't take {times.dtype}: convert it to seconds or nanoseconds with `astype`")
    if times.dtype.kind == "M" and unit in ("Y", "M", "W", "D"):
        unit, dtype = "D", "date"
    else:
        unit = unit if unit in ("ms", "us", "ns") else "s"
        dtype = f'{kind or ("timestamp" if times.dtype.kind == "M" else "duration")}("{unit}"{zone})'
    native = np.ascontiguousarray(times, f"={times.dtype.kind}8[{unit}]")
    return dtype, times.shape, native.reshape(-1).view(np.uint8), False
