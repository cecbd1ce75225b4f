"""Checks the packages' named axes on every call that a test makes. `conftest.py` hands `checked` to jaxtyping.

Only shapes and kinds of number count, so a NumPy array may stand in for a JAX one, and integers for floats. A record's
axes are checked among its own fields.
"""

import functools
import inspect
import types
import typing

import jaxtyping
from jaxtyping import jaxtyped


@functools.cache
def _of_any_array(annotation):
    kind = jaxtyping.Real if annotation.dtype is jaxtyping.Float else annotation.dtype
    return kind[typing.Any, annotation.dim_str]


@jaxtyped(typechecker=None)
def _record_fits(record):
    return all(_fits(getattr(record, name), kind) for name, kind in type(record).__annotations__.items())


def _fits(value, annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray):
        return not hasattr(value, "shape") or isinstance(value, _of_any_array(annotation))
    if origin in (typing.Union, types.UnionType):
        return _fits(value, arguments[0])
    if origin is tuple and isinstance(value, tuple) and len(value) == len(arguments):
        return all(map(_fits, value, arguments))
    if hasattr(annotation, "_fields") and isinstance(value, origin or annotation):
        return _record_fits(value)
    return True


def _has_axes(annotation):
    if isinstance(annotation, type) and issubclass(annotation, jaxtyping.AbstractArray):
        return True
    fields = getattr(typing.get_origin(annotation) or annotation, "__annotations__", {})
    inner = fields.values() if hasattr(annotation, "_fields") else typing.get_args(annotation)
    return any(map(_has_axes, inner))


def where_axes_are_named(typechecker):
    """In place of `jaxtyped`, which would slow every call of a function that has nothing to check."""

    def decorated(function):
        has_axes = any(map(_has_axes, function.__annotations__.values()))
        return jaxtyped(function, typechecker=typechecker) if has_axes else function

    return decorated


def checked(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def checking(*arguments, **options):
        for name, value in signature.bind(*arguments, **options).arguments.items():
            if not _fits(value, signature.parameters[name].annotation):
                raise TypeError(name)
        result = function(*arguments, **options)
        if not _fits(result, signature.return_annotation):
            raise TypeError("return")
        return result

    return checking
