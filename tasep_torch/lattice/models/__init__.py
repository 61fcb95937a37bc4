"""The models that can be simulated. Any parameter may have leading dimensions, which broadcast to a batch.

A *member* is one choice of all the parameters. It is named by its index in the flattened batch.
"""

from typing import Any

from .base import Model
from .open import TASEP
from .ring import Ring
from .step import Step

__all__ = ["TASEP", "Model", "Ring", "Step", "check_model", "model_from"]

_BY_NAME: dict[str, type[Model]] = {"TASEP": TASEP, "Ring": Ring, "Step": Step}


def check_model(model: object) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"model is a {type(model).__name__}; pass a TASEP, a Ring or a Step.")
    return model


def model_from(settings: dict[str, Any]) -> Model:
    """The inverse of `Model.settings`."""
    arguments = dict(settings)
    kind = _BY_NAME[arguments.pop("model")]
    return kind(**arguments)
