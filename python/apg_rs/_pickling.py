"""Pickles that know which version made them."""

import warnings
from functools import cache
from importlib.metadata import version
from typing import Any

_KEY = "_apg_rs_version"


@cache
def current_version() -> str:
    return version("apg_rs")


class Versioned:
    """A pickle holds private state, which any release may change. So it warns in another one."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {_KEY: current_version()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The one release that recorded no version.
        if (made_by := state.pop(_KEY, "0.1.0")) != current_version():
            warnings.warn(
                f"This {type(self).__name__} was pickled by apg_rs {made_by}, and may fail or give "
                f"wrong results in {current_version()}. Files from apg_rs.save work in every "
                "later release.",
                stacklevel=2,
            )
        vars(self).update(state)
