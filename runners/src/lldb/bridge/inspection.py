"""Handles the requests for the threads, frames, values, registers and memory of a process."""

from __future__ import annotations

import re

import lldb
import values
from protocol import CommandError, InvalidRequestError, Json, Scope, check_error, register_handler
from session import Session
from variable_paths import resolve_path


@register_handler("threads")
def list_threads(session: Session, target: int) -> list[Json]:
    return [
        {"number": thread.GetIndexID(), "system_id": thread.GetThreadID(), "name": thread.GetName()}
        for thread in session.get_process(target)
    ]


@register_handler("frames")
def list_frames(session: Session, scope: Scope, limit: int) -> list[Json]:
    thread = session.get_thread(scope)
    frames = []
    for index in range(limit):
        frame = thread.GetFrameAtIndex(index)
        if not frame.IsValid():
            break
        line_entry = frame.GetLineEntry()
        source = {"file": line_entry.GetFileSpec().fullpath, "line": line_entry.GetLine()}
        frames.append({"function": frame.GetFunctionName(), **source, "pc": frame.GetPC()})
    return frames


@register_handler("evaluate")
def evaluate_expression(session: Session, scope: Scope, subject: Json) -> Json:
    return values.ValueReader(session.limits).read_value(session.evaluate_object(scope, subject))


@register_handler("variables")
def read_variables(session: Session, scope: Scope, global_names: list[str], max_size: int) -> list[tuple[str, Json]]:
    """Returns the name and value of each visible variable of the frame, and of each of `global_names`."""
    frame = session.get_frame(scope)
    variables: dict[str, lldb.SBValue] = {}
    block = frame.GetBlock()
    while block.IsValid():
        for variable in block.GetVariables(frame, True, True, True, lldb.eNoDynamicValues):
            # A variable of an inner block shadows a variable of an outer block.
            variables.setdefault(variable.GetName() or "", variable)
        block = lldb.SBBlock() if block.IsInlined() else block.GetParent()
    for name in global_names:
        if name not in variables and (variable := find_global(frame, name)).IsValid():
            variables[name] = variable
    return [(name, values.read_variable(variable, session.limits, max_size)) for name, variable in variables.items()]


def find_global(frame: lldb.SBFrame, name: str) -> lldb.SBValue:
    """Returns the global `name` of the frame's compile unit, or else of the frame's module."""
    variable = frame.GetValueForVariablePath(name, lldb.eNoDynamicValues)
    if variable.IsValid() and variable.GetName():
        return variable
    return frame.GetModule().FindFirstGlobalVariable(frame.GetThread().GetProcess().GetTarget(), name)


@register_handler("insert_address_breakpoint")
def insert_address_breakpoint(session: Session, target: int, address: int) -> int:
    return int(session.get_target(target).BreakpointCreateByAddress(address).GetID())


@register_handler("type_of")
def get_type_name(session: Session, scope: Scope, subject: Json) -> str:
    return str(session.evaluate_expression(scope, subject).GetTypeName())


@register_handler("describe_type")
def describe_type(session: Session, scope: Scope, subject: Json) -> Json | str:
    """Describes the type of `subject`, without the side effects of evaluating `subject`."""
    path = subject.get("path")
    value = resolve_path(session.get_frame(scope), path) if path else None
    if value is not None:
        value_type = values.get_raw_value(value).GetType()
    else:
        # The operand of `__typeof__` is not evaluated.
        pointer = session.evaluate_expression(scope, {"expression": f"(__typeof__(({subject['expression']})) *)0"})
        value_type = pointer.GetType().GetPointeeType()
    if path and value_type.GetCanonicalType().IsArrayType() and is_variable_length_array(session, scope, path):
        return {"array": {"length": 0}}
    return values.describe_type(value_type)


def is_variable_length_array(session: Session, scope: Scope, path: Json) -> bool:
    """Returns whether `path` names a variable-length array that GCC compiled, or a row of one.

    LLDB reads the size of the DWARF expression for the upper bound as the upper bound, so the type
    is indistinguishable from a fixed-length array. The variable's location is indirect, however.
    """
    if any(step == "dereference" or "member" in step for step in path["steps"]):
        return False
    frame = session.get_frame(scope)
    if not frame.FindVariable(path["variable"]).GetType().GetCanonicalType().IsArrayType():
        return False
    output = session.run_in_context(f"image lookup --verbose --address {frame.GetPC()}", frame).GetOutput()
    return re.search(rf'name = "{path["variable"]}", .*DW_OP_deref, decl', output or "") is not None


@register_handler("enumerators")
def list_enumerators(session: Session, scope: Scope, subject: Json) -> list[tuple[str, int]]:
    enum_type = session.evaluate_object(scope, subject).GetType().GetCanonicalType()
    if enum_type.GetByteSize() > 8:
        raise CommandError("LLDB reports only 64 bits of an enumerator; use the enumerator's numeric value")
    return values.list_enumerators(enum_type)


def find_register(session: Session, scope: Scope, name: str) -> lldb.SBValue:
    frame = session.get_frame(scope) if "thread" in scope else lldb.SBFrame()
    register = frame.FindRegister(name)
    if register.IsValid():
        check_error(register.GetError())
        return register
    if name.isidentifier():
        # `FindRegister` reports no error for an unknown name, and `register read` does.
        result = session.run_in_context(f"register read {name}", frame)
        if result.GetErrorSize() > 0:
            raise CommandError(result.GetError().strip())
    raise InvalidRequestError(f"`{name}` is not the name of a register")


@register_handler("register")
def read_register(session: Session, scope: Scope, name: str) -> Json:
    return values.ValueReader(session.limits).read_value(find_register(session, scope, name))


@register_handler("register_shape")
def describe_register(session: Session, scope: Scope, name: str) -> tuple[int, bool]:
    """Returns the bit count of the register `name`, and whether the register has a float type."""
    register = find_register(session, scope, name)
    return 8 * register.GetByteSize(), bool(register.GetType().GetTypeFlags() & lldb.eTypeIsFloat)


@register_handler("set_register")
def write_register(session: Session, scope: Scope, name: str, value: str) -> None:
    error = lldb.SBError()
    find_register(session, scope, name).SetValueFromCString(value, error)
    check_error(error)


@register_handler("symbol_address")
def get_symbol_address(session: Session, target: int, name: str) -> int:
    sb_target = session.get_target(target)
    for context in sb_target.FindSymbols(name):
        address = context.GetSymbol().GetStartAddress().GetLoadAddress(sb_target)
        if address != lldb.LLDB_INVALID_ADDRESS:
            return int(address)
    raise CommandError(f"the loaded program has no symbol `{name}`")


@register_handler("read_memory")
def read_memory(session: Session, target: int, address: int, length: int) -> str:
    """Returns `length` bytes at `address`, in hexadecimal."""
    process = session.get_process(target)
    error = lldb.SBError()
    data = process.ReadMemory(address, length, error)
    check_error(error)
    if data and len(data) < length:
        # LLDB reports an error only if the first byte of a read is unreadable.
        process.ReadMemory(address + len(data), 1, error)
        check_error(error)
    return str(data.hex()) if data else ""


@register_handler("write_memory")
def write_memory(session: Session, target: int, address: int, hex: str) -> None:
    error = lldb.SBError()
    session.get_process(target).WriteMemory(address, bytes.fromhex(hex), error)
    check_error(error)
