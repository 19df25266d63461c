"""Save and load models."""

import copy
import warnings
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import skops.io
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils.validation import check_is_fitted

from fairbound.data.tables.writing import atomic_path, check_output
from fairbound.errors import Code
from fairbound.estimators.classifier import SeldonianClassifier
from fairbound.estimators.regressor import SeldonianRegressor
from fairbound.records.certificate import Certificate
from fairbound.records.files import archive, trust
from fairbound.records.files.archive import Contents, Refused
from fairbound.records.files.packing import Packer, Unpacker
from fairbound.words import versions

Model = SeldonianClassifier | SeldonianRegressor
_STORED = {"classifier": SeldonianClassifier, "regressor": SeldonianRegressor}


def save(model: Model, path: str | PathLike[str]) -> None:
    """Write a fitted model and its certificate to one file, with no code and no training rows.

    The file appears whole or not at all, and only once it has been read back.

    Parameters
    ----------
    model : SeldonianClassifier or SeldonianRegressor
        A failed fit can be saved too: it keeps its settings and its certificate.
    path : path
        The file to write or replace.

    Raises
    ------
    ValueError
        Naming the part of the model that stores training rows, or that `load` would not trust.

    Examples
    --------
    >>> model = SeldonianClassifier().fit([[0], [1]] * 50, ["no", "yes"] * 50)
    >>> path = getfixture("tmp_path") / "loans.model"
    >>> save(model, path)
    >>> load(path).predict([[1]]).tolist()
    ['yes']
    """
    if not isinstance(model, Model):
        raise Code.BAD_SETTING(
            f"save takes a SeldonianClassifier or a SeldonianRegressor; got {type(model).__name__}."
            " A Pipeline goes inside one, as its estimator.",
            "model",
        )
    check_is_fitted(model, "certificate_")
    check_output(path, ())
    # Checked in a folder of its own, because a pipe given as `path` cannot be read back.
    with TemporaryDirectory() as folder:
        draft = Path(folder, "draft")
        try:
            archive.write(draft, _contents(model))
            _rebuild(archive.read(draft))
        except Refused as error:
            message = f"The model cannot be saved. {error}"
            raise Code.BAD_MODEL_FILE(message, "model") from error.__cause__
        with atomic_path(path) as temporary:
            temporary.write_bytes(draft.read_bytes())


def load(path: str | PathLike[str]) -> Model:
    """Read the estimator that `save` wrote to `path`. No code from the file is run.

    Raises
    ------
    ValueError
        If the file is truncated, altered, too large or of a newer format, or holds a type that is
        not trusted.

    Warns
    -----
    UserWarning
        If the file was written with another release of scikit-learn.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "loans.model"
    >>> save(SeldonianRegressor().fit([[0], [1]] * 50, [2.0, 3.0] * 50), path)
    >>> load(path).predict([[1]]).round(1).tolist()
    [3.0]
    """
    advice = ""
    try:
        contents = archive.read(Path(path))
        advice = _version_advice(contents)
        model = _rebuild(contents)
    except Refused as error:
        message = f"The file {str(path)!r} cannot be loaded. {error} {advice}"
        raise Code.BAD_MODEL_FILE(message.rstrip(), "path") from error.__cause__
    if advice:
        check = "Run `verify` on the original table to check that the model behaves as certified."
        warnings.warn(f"{advice} {check}", UserWarning, stacklevel=2)
    return model


def _contents(model: Model) -> Contents:
    rest = copy.copy(model)
    del rest.certificate_
    try:
        stored = skops.io.dumps(Packer(_STORED)(rest))
    except (TypeError, RecursionError) as error:
        raise Refused(f"One of its parts cannot be stored: {error}") from error
    return Contents(dict(versions("skops")), model.certificate_.to_json().encode(), stored)


def _rebuild(contents: Contents) -> Model:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InconsistentVersionWarning)  # One for every tree.
            model: Any = Unpacker(_STORED)(trust.loads(contents.model))
        model.certificate_ = Certificate.from_json(contents.certificate.decode())
    except Refused:
        raise
    except Exception as error:  # Several libraries rebuild the parts, each with its own errors.
        raise Refused(f"Its parts could not be put together: {error!r}.") from error
    if not isinstance(model, Model):
        raise Refused(f"It holds a {type(model).__name__}, and not a model.")
    return model


def _version_advice(contents: Contents) -> str:
    saved, here = contents.versions["scikit-learn"], dict(versions("skops"))["scikit-learn"]
    if saved.split(".")[:2] == here.split(".")[:2]:
        return ""
    return (
        f"The model was saved with scikit-learn {saved!r}, and this is {here!r}. Releases of "
        "scikit-learn may not read each other's models: if it fails, install the first, or refit."
    )
