"""Compiles a loop over the processor's vectors, with llvmlite, the back end of Numba.

The training process is short-lived, and loading Numba would cost it more time than a loop saves.
A function given to `compiled` runs once, on `Value`s that record its arithmetic. Its own `for` and
`if` are therefore settled at that time, and `steps` is the loop that runs later. No index is
checked.
"""

from collections.abc import Callable, Iterator
from ctypes import CFUNCTYPE, addressof, c_char, c_int64
from typing import Any

from llvmlite import ir

INT32, INT64, FLOAT32, FLOAT64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
_NO_BYTES = c_char * 0


def _operator(
    on_integers: str, on_floats: str = "", reflected: bool = False
) -> Callable[[Any, Any], "Value"]:
    def apply(self: "Value", other: "Value | float") -> "Value":
        operands = (self.ir, self.like(other).ir)[:: -1 if reflected else 1]
        if self.is_float:
            return Value(self.code, getattr(self.code, on_floats)(*operands, flags=["contract"]))
        return Value(self.code, getattr(self.code, on_integers)(*operands))

    return apply


class Value:
    """A number, or a vector of them."""

    def __init__(self, code: Any, value: Any) -> None:
        self.code, self.ir = code, value
        self.is_float = getattr(value.type, "element", value.type) in (FLOAT32, FLOAT64)

    __add__ = __radd__ = _operator("add", "fadd")
    __mul__ = __rmul__ = _operator("mul", "fmul")
    __sub__, __rsub__ = _operator("sub", "fsub"), _operator("sub", "fsub", reflected=True)
    __truediv__, __rtruediv__ = _operator("", "fdiv"), _operator("", "fdiv", reflected=True)
    __and__, __lshift__, __rshift__ = _operator("and_"), _operator("shl"), _operator("lshr")

    def like(self, other: "Value | float") -> "Value":
        return other if isinstance(other, Value) else Value(self.code, self.ir.type(other))

    def at_least(self, bound: "Value | float") -> "Value":
        return self._unless("<", bound)

    def at_most(self, bound: "Value | float") -> "Value":
        return self._unless(">", bound)

    def first(self) -> "Value":
        return Value(self.code, self.code.extract_element(self.ir, INT32(0)))

    def folded(self, join: Callable[["Value", "Value"], "Value"]) -> "Value":
        """All its lanes joined, in every lane. Their number must be a power of two."""
        found, lanes = self, self.ir.type.count
        for bit in range(lanes.bit_length() - 1):
            swap = ir.VectorType(INT32, lanes)([lane ^ 1 << bit for lane in range(lanes)])
            swapped = self.code.shuffle_vector(found.ir, found.ir, swap)
            found = join(found, Value(self.code, swapped))
        return found

    def widened(self) -> "Value":
        vector = ir.VectorType(FLOAT64, self.ir.type.count)
        return Value(self.code, self.code.fpext(self.ir, vector))

    def bits_as(self, element: Any) -> "Value":
        vector = ir.VectorType(element, self.ir.type.count)
        return Value(self.code, self.code.bitcast(self.ir, vector))

    def _unless(self, beyond: str, bound: "Value | float") -> "Value":
        """A NaN stays one."""
        code, limit = self.code, self.like(bound).ir
        compare = code.fcmp_ordered if self.is_float else code.icmp_signed
        return Value(code, code.select(compare(beyond, self.ir, limit), limit, self.ir))


class Vectors:
    """The memory at an address, as vectors of `lanes` elements."""

    def __init__(self, start: Value, element: Any, lanes: int) -> None:
        self._start, self._code = start, start.code
        self._type = ir.VectorType(element, lanes)
        self._element_bytes = 8 if element in (INT64, FLOAT64) else 4

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self._code, self._code.load(self._at(index, self._type), align=1))

    def __setitem__(self, index: Value | int, value: Value) -> None:
        self._code.store(value.ir, self._at(index, self._type), align=1)

    def spread(self, index: Value | int) -> Value:
        """One element, in every lane."""
        code = self._code
        one = code.load(self._at(index, ir.VectorType(self._type.element, 1)), align=1)
        firsts = ir.VectorType(INT32, self._type.count)(None)
        return Value(code, code.shuffle_vector(one, one, firsts))

    def _at(self, index: Value | int, vector: Any) -> Any:
        place = self._start + index * (vector.count * self._element_bytes)
        return self._code.inttoptr(place.ir, vector.as_pointer())


class Variable:
    """What one of the `steps` leaves to the next. It starts at 0."""

    def __init__(self, like: Value) -> None:
        self._code = code = like.code
        with code.goto_block(code.function.entry_basic_block):
            self._place = code.alloca(like.ir.type)
        self.value = like.like(0)

    @property
    def value(self) -> Value:
        return Value(self._code, self._code.load(self._place))

    @value.setter
    def value(self, value: Value) -> None:
        self._code.store(value.ir, self._place)


def steps(start: Value, stop: Value | int, step: int = 1) -> Iterator[Value]:
    code, counter = start.code, Variable(start)
    counter.value = start
    test, body, after = (code.append_basic_block() for _ in range(3))
    code.branch(test)
    code.position_at_end(test)
    index = counter.value
    code.cbranch(code.icmp_signed("<", index.ir, index.like(stop).ir), body, after)
    code.position_at_end(body)
    yield index
    counter.value = index + step
    code.branch(test)
    code.position_at_end(after)


def address(array: Any) -> int:
    """Of a contiguous and writable array, which the caller keeps alive. Others are refused."""
    return addressof(_NO_BYTES.from_buffer(array))


def compiled(function: Callable[..., None], parameters: int) -> Callable[..., None]:
    """For this processor. Each parameter is an integer: a count, or an address."""
    from llvmlite import binding  # It is large, and coordinators and key holders compile nothing.

    module = ir.Module()
    made = ir.Function(module, ir.FunctionType(ir.VoidType(), [INT64] * parameters), "run")
    code, start = ir.IRBuilder(made.append_basic_block()), made.append_basic_block()
    code.branch(start)
    code.position_at_end(start)
    function(*(Value(code, parameter) for parameter in made.args))
    code.ret_void()

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
        binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
    )
    # A context of its own, as LLVM's shared one is not for several threads.
    context = binding.create_context()
    parsed, passes = binding.parse_assembly(str(module), context), binding.ModulePassManager()
    passes.add_sroa_pass()
    passes.add_loop_rotate_pass()
    passes.run(parsed, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    engine = binding.create_mcjit_compiler(parsed, machine)
    engine.finalize_object()
    run: Any = CFUNCTYPE(None, *[c_int64] * parameters)(engine.get_function_address("run"))
    run.engine = engine  # It owns the machine code.
    return run  # type: ignore[no-any-return]
