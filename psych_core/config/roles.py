"""Defines the roles of config fields. A field declares its roles beside its type, as in `Annotated[int, TRAINING]`."""

import dataclasses
import enum
import functools
import typing


class Role(enum.Flag):
    """What a config field is for. A field has exactly one of the first four roles, and any number of the others."""

    # It changes how a model is fitted, and so may be swept or tuned.
    TRAINING = enum.auto()
    # It changes what a model is given of the corpus. It may be swept, but a fold cannot have a corpus of its own.
    CORPUS = enum.auto()
    # It decides which examples there are or how they are split, which all variants of a run folder share.
    DESIGN = enum.auto()
    # It changes only how the work is carried out on this machine.
    EXECUTION = enum.auto()

    # It changes what is read from a file, and so is part of the key of a prepared corpus.
    READING = enum.auto()
    # It is left out of a run folder's identity, since it changes no result or is covered by a hash in the identity.
    INCIDENTAL = enum.auto()
    # It may be set anew for `predict` and `evaluate`, since new input may be saved in another way.
    NEW_INPUT = enum.auto()
    # It may be set anew for `evaluate`, since it tells where the labels or the people are.
    NEW_LABELS = enum.auto()
    # It describes only the training input, and so returns to its default for any other.
    ONE_INPUT = enum.auto()
    # It may name a place or a person, and so is never exported or shown in a report.
    PRIVATE = enum.auto()
    # It names a pretrained model, and is private if it does so by a folder.
    MODEL_NAME = enum.auto()


TRAINING, CORPUS, DESIGN, EXECUTION = Role.TRAINING, Role.CORPUS, Role.DESIGN, Role.EXECUTION
READING, INCIDENTAL, PRIVATE, MODEL_NAME = Role.READING, Role.INCIDENTAL, Role.PRIVATE, Role.MODEL_NAME
NEW_INPUT, NEW_LABELS, ONE_INPUT = Role.NEW_INPUT, Role.NEW_LABELS, Role.ONE_INPUT
_MAIN_ROLES = TRAINING | CORPUS | DESIGN | EXECUTION


def fields_with(role: Role, config: object) -> list[str]:
    """Returns the dotted names of a config's fields that have a role, or any of several that are joined with `|`."""
    config_class: type = type(config)
    return [name for name, declared in roles_of(config_class).items() if declared & role]


@functools.cache
def roles_of(section: type) -> dict[str, Role]:
    """Returns the role of each field of a config class, by its dotted name.

    Raises:
        TypeError: If a field does not declare exactly one of the main roles.
    """
    roles: dict[str, Role] = {}
    for name, kind in typing.get_type_hints(section, include_extras=True).items():
        if isinstance(kind, type) and dataclasses.is_dataclass(kind):
            roles |= {f"{name}.{inner}": role for inner, role in roles_of(kind).items()}
            continue
        role = getattr(kind, "__metadata__", [Role(0)])[0]
        if len(role & _MAIN_ROLES) != 1:
            raise TypeError(f"{section.__name__}.{name} must declare one of TRAINING, CORPUS, DESIGN and EXECUTION.")
        roles[name] = role
    return roles
