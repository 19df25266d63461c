"""Save and load models."""

import copy
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairbound.data.tables.writing import atomic_path, check_output
from fairbound.data.values.text import StrPath
from fairbound.errors import Code
from fairbound.estimators.fitted import Fitted
from fairbound.records.certificate import Certificate
from fairbound.records.files import archive
from fairbound.records.files.archive import CERTIFICATE, Contents, Refused
from fairbound.records.files.packing import NoEstimator, Packer, Unpacker
from fairbound.records.format1.migrating import Migration
from fairbound.words import versions

_FOR_TRAINING = ("optimizer", "measures", "history_")


def save(model: Any, path: StrPath) -> None:
    """Write a fitted estimator and its certificate to one file, with no code and no training rows.

    The file appears whole or not at all, and only once it has been read back. A failed fit can be
    saved too. A part that stores training rows, or that `load` would not trust, is refused by name.

    Examples
    --------
    >>> from fairbound import SeldonianClassifier
    >>> model = SeldonianClassifier().fit([[0], [1]] * 50, ["no", "yes"] * 50)
    >>> save(model, getfixture("tmp_path") / "loans.model")
    """
    from sklearn.utils.validation import check_is_fitted

    if not isinstance(model, Fitted) or not hasattr(model, "fit"):
        message = f"save takes a Seldonian estimator; got {type(model).__name__}."
        raise Code.BAD_SETTING(f"{message} A Pipeline goes inside one, as its estimator.", "model")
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


def load(path: StrPath, *, light: bool = False) -> Any:
    """Read the estimator that `save` wrote to `path`. No code from the file is run.

    A `light` one predicts, explains and exports, but cannot be refitted or verified. Where the
    model is plain data, it imports no training library. One that is not plain data warns if it was
    saved with another release of scikit-learn. A file that is damaged, altered, too large, of a
    newer format or not trusted raises `InputError`.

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
        Unpacker(Packer().members([model.estimator])).setting(0)
    except (Refused, TypeError):
        rest.estimator = NoEstimator()
    try:
        members = Packer().members(rest)
    except (TypeError, RecursionError) as error:
        raise Refused(f"One of its parts cannot be stored: {error}") from error
    certificate = model.certificate_.to_json().encode()
    return Contents(dict(versions("skops")), {CERTIFICATE: certificate, **members})


def _rebuild(contents: Contents, *, light: bool) -> tuple[Any, bool]:
    """The model, and whether it holds another library's state."""
    try:
        kind = Migration if contents.format == 1 else Unpacker
        unpack = kind(contents.members, light=light)
        later = "estimator", *(_FOR_TRAINING if light else ())
        model = unpack({name: part for name, part in unpack.stored.items() if name not in later})
        if not isinstance(model, Fitted):
            raise Refused(f"It holds a {type(model).__name__}, and not a model.")
        foreign, learnt = unpack.check(), vars(model)
        learnt["certificate_"] = Certificate.from_json(contents.members[CERTIFICATE].decode())
        if hasattr(learnt.get("reader_"), "estimator"):
            learnt["estimator_"] = learnt["reader_"].estimator
        if model._is_plain_data:
            learnt["reader_"].check(model.rule_)
    except Refused:
        raise
    except Exception as error:  # Several libraries rebuild the parts, each with its own errors.
        raise Refused(f"Its parts could not be put together: {error!r}.") from error
    learnt["estimator"] = NoEstimator()
    if not light:
        with suppress(Exception):  # Its library may be absent, or have changed.
            # On its own, so that it cannot alter an object that has been checked.
            learnt["estimator"] = kind(contents.members).setting("estimator")
    return model, foreign


def _version_advice(contents: Contents | None) -> str:
    if contents is None or not any(name.endswith(".skops") for name in contents.members):
        return ""
    saved, here = contents.versions["scikit-learn"], dict(versions())["scikit-learn"]
    cause = f"The model was saved with scikit-learn {saved!r}, and this is {here!r}."
    fix = "Releases may not read each other's models: if it fails, install the first, or refit."
    return "" if saved.split(".")[:2] == here.split(".")[:2] else f"{cause} {fix}"
