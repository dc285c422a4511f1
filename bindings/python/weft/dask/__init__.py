"""Dask's comms on weft, for addresses that begin with `weft://`.

Dask finds `Backend` by its entry point, so nothing needs to import this.
"""

from weft.dask._backend import Backend

__all__ = ["Backend"]
