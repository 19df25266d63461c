"""Save and load models."""

import copy
import warnings
from contextlib import suppress
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairbound.data.tables.writing import atomic_path, check_output
from fairbound.errors import Code
from fairbound.estimators.fitted import Fitted
from fairbound.models.readers import ModelReader
from fairbound.records.certificate import Certificate
from fairbound.records.files import archive
from fairbound.records.files.archive import CERTIFICATE, Contents, Refused
from fairbound.records.files.packing import NoEstimator, Packer, Unpacker
from fairbound.records.format1.migrating import Migration
from fairbound.words import versions

# As in the registry: the estimators, and the classes that do what they do once fitted.
_ESTIMATORS = {
    "classifier": "estimators.classifier:SeldonianClassifier",
    "regressor": "estimators.regressor:SeldonianRegressor",
    "policy": "estimators.policy:SeldonianPolicy",
}
_LIGHT = {
    "classifier": "estimators.fitted:FittedClassifier",
    "regressor": "estimators.fitted:FittedRegressor",
    "policy": "estimators.fitted:FittedPolicy",
}
_FOR_TRAINING = ("optimizer", "measures", "history_")


def save(model: Any, path: str | PathLike[str]) -> None:
    """Write a fitted model and its certificate to one file, with no code and no training rows.

    The file appears whole or not at all, and only once it has been read back.

    Parameters
    ----------
    model : SeldonianClassifier, SeldonianRegressor or SeldonianPolicy
        A failed fit can be saved too: it keeps its settings and its certificate.
    path : path
        The file to write or replace.

    Raises
    ------
    ValueError
        Naming the part of the model that stores training rows, or that `load` would not trust.

    Examples
    --------
    >>> from fairbound import SeldonianClassifier
    >>> model = SeldonianClassifier().fit([[0], [1]] * 50, ["no", "yes"] * 50)
    >>> path = getfixture("tmp_path") / "loans.model"
    >>> save(model, path)
    >>> load(path).predict([[1]]).tolist()
    ['yes']
    """
    from sklearn.utils.validation import check_is_fitted

    if not isinstance(model, Fitted) or not hasattr(model, "fit"):
        raise Code.BAD_SETTING(
            f"save takes a Seldonian estimator; got {type(model).__name__}. A Pipeline goes inside "
            "one, as its estimator.",
            "model",
        )
    check_is_fitted(model, "certificate_")
    check_output(path, ())
    # Checked in a folder of its own, because a pipe given as `path` cannot be read back.
    with TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        try:
            archive.write(draft, _contents(model))
            _rebuild(archive.read(draft), light=False)
        except Refused as error:
            message = f"The model cannot be saved. {error}"
            raise Code.BAD_MODEL_FILE(message, "model") from error.__cause__
        with atomic_path(path) as temporary:
            temporary.write_bytes(draft.read_bytes())


def load(path: str | PathLike[str], *, light: bool = False) -> Any:
    """Read the estimator that `save` wrote to `path`. No code from the file is run.

    Parameters
    ----------
    path : path
        A file of any format so far.
    light : bool
        Give an object that predicts, explains and exports, but cannot be refitted or verified.
        Where the model is plain data, that imports no training library.

    Raises
    ------
    ValueError
        If the file is truncated, altered, too large or of a newer format, or holds a type that is
        not trusted.

    Warns
    -----
    UserWarning
        If the model is not plain data, and was saved with another release of scikit-learn.

    Examples
    --------
    >>> from fairbound import SeldonianRegressor
    >>> path = getfixture("tmp_path") / "loans.model"
    >>> save(SeldonianRegressor().fit([[0], [1]] * 50, [2.0, 3.0] * 50), path)
    >>> load(path).predict([[1]]).round(1).tolist()
    [3.0]
    """
    contents = None
    try:
        model, foreign = _rebuild(contents := archive.read(Path(path)), light=light)
    except Refused as error:
        message = f"The file {str(path)!r} cannot be loaded. {error} {_version_advice(contents)}"
        raise Code.BAD_MODEL_FILE(message.rstrip(), "path") from error.__cause__
    if foreign and (advice := _version_advice(contents)):
        check = "Run `verify` on the original table to check that the model behaves as certified."
        warnings.warn(f"{advice} {check}", UserWarning, stacklevel=2)
    return model


def _contents(model: Any) -> Contents:
    rest = copy.copy(model)
    del rest.certificate_
    vars(rest).pop("estimator_", None)  # The reader has it.
    try:
        setting = Packer(_ESTIMATORS).members([model.estimator])
        Unpacker(setting, _ESTIMATORS).setting(0)
    except (Refused, TypeError):
        rest.estimator = NoEstimator()
    try:
        members = Packer(_ESTIMATORS).members(rest)
    except (TypeError, RecursionError) as error:
        raise Refused(f"One of its parts cannot be stored: {error}") from error
    certificate = model.certificate_.to_json().encode()
    return Contents(dict(versions("skops")), {CERTIFICATE: certificate, **members})


def _rebuild(contents: Contents, *, light: bool) -> tuple[Any, bool]:
    """The model, and whether it holds another library's state."""
    try:
        kind = Migration if contents.format == 1 else Unpacker
        unpack = kind(contents.members, _LIGHT if light else _ESTIMATORS)
        later = "estimator", *(_FOR_TRAINING if light else ())
        model = unpack({name: part for name, part in unpack.stored.items() if name not in later})
        if not isinstance(model, Fitted):
            raise Refused(f"It holds a {type(model).__name__}, and not a model.")
        foreign, learnt = unpack.check(), vars(model)
        learnt["certificate_"] = Certificate.from_json(contents.members[CERTIFICATE].decode())
        if isinstance(reader := learnt.get("reader_"), ModelReader):
            learnt["estimator_"] = reader.estimator
            reader.check(model.rule_)
    except Refused:
        raise
    except Exception as error:  # Several libraries rebuild the parts, each with its own errors.
        raise Refused(f"Its parts could not be put together: {error!r}.") from error
    learnt["estimator"] = NoEstimator()
    if not light:
        with suppress(Exception):  # Its library may be absent, or have changed.
            # On its own, so that it cannot alter an object that has been checked.
            learnt["estimator"] = kind(contents.members, _ESTIMATORS).setting("estimator")
    return model, foreign


def _version_advice(contents: Contents | None) -> str:
    if contents is None or not any(name.endswith(".skops") for name in contents.members):
        return ""
    saved = contents.versions["scikit-learn"]
    here = dict(versions("skops"))["scikit-learn"]
    if saved.split(".")[:2] == here.split(".")[:2]:
        return ""
    return (
        f"The model was saved with scikit-learn {saved!r}, and this is {here!r}. Releases of "
        "scikit-learn may not read each other's models: if it fails, install the first, or refit."
    )
