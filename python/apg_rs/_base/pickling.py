"""Pickles that know which version made them."""

import warnings
from typing import Any

from apg_rs._base.version import __version__

_KEY = "_apg_rs_version"


class Versioned:
    """A pickle holds private state, which any release may change. So it warns in another one."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {_KEY: __version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The one release that recorded no version.
        if (made_by := state.pop(_KEY, "0.1.0")) != __version__:
            warnings.warn(
                f"This {type(self).__name__} was pickled by apg_rs {made_by}, and may fail or give "
                f"wrong results in {__version__}. Files from apg_rs.save work in every "
                "later release.",
                stacklevel=2,
            )
        vars(self).update(state)
