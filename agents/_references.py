"""Named tuples that kernels pass by address.

numba passes a tuple field by field, seven words to an array. For a network's state that is
hundreds of words at every call, which took most of the time to compile.
"""

from typing import Any, TypeVar
from zlib import crc32

from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

Tuple = TypeVar("Tuple", bound=type)


class Reference(types.Type):  # type: ignore[misc]
    """The address of a named tuple, whose fields can be read."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}{target.fields}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        """A short name for symbols, which is the same in every process."""
        return f"{self.target.instance_class.__name__}{crc32(self.name.encode()):08x}", ()


def by_reference(cls: Tuple) -> Tuple:
    """Mark a named tuple that only kernels take, and that none of them makes."""

    def type_of(value: Any, _: Any) -> Reference:
        return Reference(types.NamedTuple([typeof(field) for field in value], type(value)))

    typeof_impl.register(cls)(type_of)
    return cls


@register_model(Reference)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@unbox(Reference)  # type: ignore[untyped-decorator]
def _unbox(kind: Reference, value: Any, context: Any) -> Any:
    builder, python = context.builder, context.pyapi
    address = cgutils.alloca_once(builder, context.context.get_value_type(kind.target))
    failed = _fill(address, kind.target, value, context)
    with cgutils.if_unlikely(builder, failed):
        python.err_set_string("PyExc_TypeError", "a field is not of the type that was compiled for")
    return NativeValue(address, failed)


def _fill(address: Any, kind: Any, value: Any, context: Any) -> Any:
    """Unbox in place, and say if that failed. numba would build the whole tuple in registers."""
    builder, python = context.builder, context.pyapi
    if isinstance(kind, types.Array):
        error = python.numba_array_adaptor(value, builder.bitcast(address, python.voidptr))
        return cgutils.is_not_null(builder, error)
    if not isinstance(kind, types.BaseNamedTuple):
        native = context.unbox(kind, value)
        builder.store(native.value, address)
        return native.is_error
    failed = cgutils.false_bit
    for index, field in enumerate(kind.types):
        place = cgutils.gep_inbounds(builder, address, 0, index)
        item = python.tuple_getitem(value, index)
        failed = builder.or_(failed, _fill(place, field, item, context))
    return failed


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = Reference

    def generic_resolve(self, kind: Reference, name: str) -> Any:
        return dict(zip(kind.target.fields, kind.target.types, strict=True)).get(name)


@lower_getattr_generic(Reference)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, kind: Reference, address: Any, name: str) -> Any:
    return builder.load(cgutils.gep_inbounds(builder, address, 0, kind.target.fields.index(name)))
