"""int8, which only OpenVINO runs. So it is built at once, and a failure is an error."""

import logging

from ...errors import DarknetError, needing_extra
from .. import cache, forking
from ..child import Child, ChildFailed
from ..model import Model
from ..upgrade import Upgrade
from .backend import OpenVinoBackend
from .builder import LIBRARIES, OpenVinoBuilder


def load_int8(model: Model) -> OpenVinoBackend:
    with needing_extra("cpu", "int8"):
        for name, installation in zip(LIBRARIES, cache.installed(*LIBRARIES), strict=True):
            if not installation:
                raise ModuleNotFoundError(name=name)
    if not forking.can_use_openvino():
        raise DarknetError(
            "int8 cannot run in a forked process whose parent has used OpenVINO. "
            "Start processes with multiprocessing's 'spawn'."
        )
    upgrade = Upgrade(OpenVinoBuilder(model))
    try:
        upgrade.obtain(Child(shows_progress=True))
    except ChildFailed as failure:
        upgrade.entry.discard()  # so that the next try says why, too
        raise DarknetError(f"{model.path}: it cannot be turned to int8: {failure}. Choose bf16 or fp32.") from None
    assert isinstance(upgrade.backend, OpenVinoBackend)
    logging.getLogger(__name__).info(upgrade.backend.agreement)
    return upgrade.backend
