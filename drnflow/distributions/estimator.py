"""What scikit-learn asks of an estimator. Inheriting its own base class would take a second."""

import inspect
from typing import Any, Self

from drnflow.errors import DrnflowError, InputError


class NotFittedError(DrnflowError, AttributeError):
    """An AttributeError too, so that `hasattr` finds no fitted attribute before a fit."""


class Estimator:
    """A base for classes whose constructor only checks its options and stores them unchanged."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's options by name. None holds an estimator, so `deep` changes nothing."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **options: Any) -> Self:
        """Change the named options, for the next fit."""
        known = self.get_params()
        if unknown := sorted(options.keys() - known.keys()):
            raise InputError(
                f"{type(self).__name__} has no option {unknown[0]!r}; "
                f"choose from {', '.join(known)}."
            )
        vars(self).update(vars(type(self)(**known | options)))
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags, TransformerTags

        predicts = hasattr(self, "predict")
        return Tags(
            estimator_type="regressor" if predicts else None,
            target_tags=TargetTags(required=predicts, multi_output=predicts),
            regressor_tags=RegressorTags() if predicts else None,
            transformer_tags=None if predicts else TransformerTags(),
            input_tags=InputTags(three_d_array=True),
        )
