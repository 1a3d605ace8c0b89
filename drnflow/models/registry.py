"""Settings -> the models of a run, each under its name and with the revision of its code."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any

from pydantic import TypeAdapter, ValidationError

from drnflow.catalogue import HISTORICAL, catalogue
from drnflow.errors import InputError, option
from drnflow.fingerprints import code_digest, digest, object_digest
from drnflow.models.interface import Blend, Model
from drnflow.setting_types import checked_name
from drnflow.settings import Settings

_WHERE_NOT_WHAT = {"device", "max_gigabytes"}  # options that leave the fit as it is


@dataclass(frozen=True)
class NamedModel:
    """`revision` changes with the model's code, its options, and its members' revisions."""

    name: str
    model: Model
    revision: str
    options: Mapping[str, Any] | None  # None for a user's own model

    @property
    def members(self) -> tuple[str, ...]:
        return self.model.members if isinstance(self.model, Blend) else ()


def build_models(settings: Settings, own: Sequence[Model] = ()) -> list[NamedModel]:
    """The named models and the user's `own`, with each blend's members added before it."""
    taken = {*catalogue(settings.cumulative).paths, *settings.options, HISTORICAL}
    supplied: dict[str, Model] = {}
    for model in own:
        if not isinstance(model, Model) or isinstance(model, type):
            raise InputError(
                f"{model!r} is no Forecaster. Pass an instance with a name, fit() and predict()."
            )
        if checked_name(model.name) in (*taken, *supplied):
            raise InputError(f"The model name '{model.name}' is taken. Give yours another.")
        supplied[model.name] = model

    chosen: dict[str, NamedModel] = {}

    def add(name: str) -> str:
        if name not in chosen:
            options: Mapping[str, Any] | None = None
            if name in supplied:
                model = supplied[name]
                code = getattr(model, "revision", None) or object_digest(model)
            else:
                model, options = _built_in(name, settings)
                code = type(model).__qualname__
            members = [add(each) for each in (model.members if isinstance(model, Blend) else ())]
            revision = digest(code_digest(), code, options, members)
            chosen[name] = NamedModel(name, model, revision, options)
        return chosen[name].revision

    for name in (*settings.model_names, *supplied):
        add(name)
    return list(chosen.values())


def with_members(models: Sequence[NamedModel], names: set[str]) -> tuple[NamedModel, ...]:
    """The named models, and those that their blends are made of."""
    names = set(names)
    for model in reversed(models):
        if model.name in names:
            names.update(model.members)
    return tuple(model for model in models if model.name in names)


def _built_in(name: str, settings: Settings) -> tuple[Model, dict[str, Any]]:
    """A built-in model is a dataclass whose fields are its options."""
    paths, given = catalogue(settings.cumulative).paths, settings.options_of(name)
    base = given.pop("model", name)
    if base not in paths:
        other = "without" if settings.cumulative else "with"
        raise InputError(
            f"There is no model '{base}' for these returns: it may need a run {other} "
            f"{option('cumulative')}. Choose from {', '.join(paths)}."
        )
    kind = pkgutil.resolve_name(paths[base])
    known = [field.name for field in fields(kind)]
    if unknown := sorted({*given} - {*known}):
        raise InputError(
            f"{base} has no option '{unknown[0]}'. "
            + (f"Its options are {', '.join(known)}." if known else "It takes none.")
        )
    if "premium" in given and name != base and hasattr(kind, "members"):
        raise InputError(f"{name} has the same members as {base}, so set {base}.premium instead.")
    if "premium" in known:  # the headline's reaches its members
        given.setdefault("premium", settings.options_of("ensemble").get("premium", kind.premium))
    if "device" in known:
        given.setdefault("device", settings.device)
    try:
        model = TypeAdapter(kind).validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(
            f"The option {name}.{problem['loc'][0]} cannot be {problem['input']!r:.80}: "
            f"{problem['msg'].lower()}."
        ) from None
    return model, {key: value for key, value in asdict(model).items() if key not in _WHERE_NOT_WHAT}
