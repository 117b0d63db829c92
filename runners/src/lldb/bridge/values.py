"""Converts LLDB's values and types to the JSON that `messages.rs` deserializes."""

from __future__ import annotations

import lldb
from protocol import CommandError, InvalidRequestError, Json, check_error

CHARACTER_TYPES = {
    lldb.eBasicTypeChar,
    lldb.eBasicTypeSignedChar,
    lldb.eBasicTypeUnsignedChar,
}
WIDE_CHARACTER_TYPES = {
    lldb.eBasicTypeWChar,
    lldb.eBasicTypeSignedWChar,
    lldb.eBasicTypeUnsignedWChar,
    lldb.eBasicTypeChar8,
    lldb.eBasicTypeChar16,
    lldb.eBasicTypeChar32,
}
RECORD_MASK = lldb.eTypeClassStruct | lldb.eTypeClassClass | lldb.eTypeClassUnion
SEQUENCE_MASK = lldb.eTypeClassArray | lldb.eTypeClassVector
PAGE_SIZE = 4096
INT128_MAX = (1 << 127) - 1
OPAQUE_VALUE: Json = {"struct": [None, []]}
STATIC_VALUE_TYPES = (lldb.eValueTypeVariableGlobal, lldb.eValueTypeVariableStatic)
# LLDB does not set `eTypeIsFloat` for these types.
UNFLAGGED_FLOAT_NAMES = ("_Float16", "__fp16", "__bf16", "__float128")

# The last value of each static aggregate, with the stop, address, type and bytes of that value.
static_values: dict[str, tuple[object, Json]] = {}


class ValueReader:
    """Reads one value, within limits on the element count, nesting depth and string length."""

    def __init__(self, limits: dict[str, int]) -> None:
        self.max_elements = limits["parts"]
        self.max_depth = limits["depth"]
        self.element_count = 0

    def read_value(self, value: lldb.SBValue, depth: int = 0) -> Json:
        """Returns `value`, or the read error. Exceeding `max_elements` fails the root value."""
        try:
            check_error(value.GetError())
            return self.encode_value(value, depth)
        except CommandError as error:
            if depth > 0 and self.element_count > self.max_elements:
                raise
            return {"invalid" if isinstance(error, InvalidRequestError) else "error": str(error)}

    def encode_value(self, value: lldb.SBValue, depth: int) -> Json:
        value_type = value.GetType().GetCanonicalType()
        type_class = value_type.GetTypeClass()
        if depth > self.max_depth:
            raise InvalidRequestError(f"the value is nested more than {self.max_depth} deep")
        if type_class == lldb.eTypeClassReference:
            return self.read_value(get_raw_value(value), depth + 1)
        if type_class & SEQUENCE_MASK:
            return {"array": [self.read_value(element, depth + 1) for element in self.get_children(value)]}
        if type_class & RECORD_MASK:
            return {"struct": [value_type.GetUnqualifiedType().GetName(), self.read_members(value, depth, set())]}
        if type_class == lldb.eTypeClassPointer:
            address = read_integer(value, signed=False)
            is_string = value_type.GetPointeeType().GetCanonicalType().GetBasicType() in CHARACTER_TYPES
            text = self.read_string(value.GetProcess(), address) if is_string and address else None
            return {"pointer": {"address": address, "text": text}}
        if type_class == lldb.eTypeClassEnumeration:
            return encode_enum(value, value_type)
        if type_class == lldb.eTypeClassFunction:
            return {"pointer": {"address": value.GetLoadAddress(), "text": None}}
        return encode_scalar(value, value_type)

    def read_members(self, value: lldb.SBValue, depth: int, visited_bases: set[tuple[str, int]]) -> list[object]:
        """Returns the base classes' members, then the fields. A virtual base is included once."""
        children = self.get_children(value)
        base_count = max(0, len(children) - value.GetType().GetCanonicalType().GetNumberOfFields())
        members: list[object] = []
        for base in children[:base_count]:
            identity = (base.GetTypeName(), base.GetLoadAddress())
            if identity not in visited_bases or base.GetLoadAddress() == lldb.LLDB_INVALID_ADDRESS:
                visited_bases.add(identity)
                members += self.read_members(base, depth, visited_bases)
        fields = children[base_count:]
        return members + [[field.GetName() or None, self.read_value(field, depth + 1)] for field in fields]

    def get_children(self, value: lldb.SBValue) -> list[lldb.SBValue]:
        child_count = value.GetNumChildren()
        self.element_count += child_count
        if self.element_count > self.max_elements:
            raise InvalidRequestError(f"the value has more than {self.max_elements} nodes; read one member or element")
        return [value.GetChildAtIndex(index, lldb.eNoDynamicValues, False) for index in range(child_count)]

    def read_string(self, process: lldb.SBProcess, address: int) -> str | None:
        """Returns the C string at `address`, or None if the string is unreadable or too long."""
        data = b""
        while len(data) <= self.max_elements:
            chunk_address = address + len(data)
            chunk = process.ReadMemory(chunk_address, PAGE_SIZE - chunk_address % PAGE_SIZE, lldb.SBError())
            if not chunk:
                break
            characters, terminator, _ = chunk.partition(b"\0")
            data += characters
            if terminator:
                return str(data, errors="replace")
        return None


class VariableReader(ValueReader):
    """Reads a variable. A part that dbgtest cannot decode becomes a structure with no members."""

    def read_value(self, value: lldb.SBValue, depth: int = 0) -> Json:
        encoded_value = super().read_value(value, depth)
        return OPAQUE_VALUE if "invalid" in encoded_value else encoded_value


def read_variable(variable: lldb.SBValue, limits: dict[str, int], max_size: int) -> Json:
    """Returns the value of `variable`, or `OPAQUE_VALUE` if `variable` has more than `max_size` bytes."""
    if variable.GetError().Fail():
        return VariableReader(limits).read_value(variable)
    value = get_raw_value(variable)
    if value.GetByteSize() > max_size:
        return OPAQUE_VALUE
    if variable.GetValueType() not in STATIC_VALUE_TYPES or not value.MightHaveChildren():
        return VariableReader(limits).read_value(value)
    # Every lane of a stop reads the same shared arrays, and creating their elements is slow.
    data = value.GetData().ReadRawData(lldb.SBError(), 0, value.GetByteSize())
    process = value.GetProcess()
    key = (process.GetUniqueID(), process.GetStopID(), value.GetLoadAddress(), value.GetTypeName(), data)
    name = variable.GetName()
    if name not in static_values or static_values[name][0] != key:
        static_values[name] = (key, VariableReader(limits).read_value(value))
    return static_values[name][1]


def get_raw_value(value: lldb.SBValue) -> lldb.SBValue:
    """Returns `value` with its static type, without synthetic children, and with no reference."""
    value = value.GetStaticValue().GetNonSyntheticValue()
    return get_raw_value(value.Dereference()) if value.GetType().IsReferenceType() else value


def read_bytes(value: lldb.SBValue) -> bytes:
    error = lldb.SBError()
    data = value.GetData().ReadRawData(error, 0, value.GetByteSize())
    check_error(error)
    return bytes(data)


def read_integer(value: lldb.SBValue, signed: bool) -> int:
    if value.GetByteSize() > 8:
        return int.from_bytes(read_bytes(value), "little", signed=signed)
    error = lldb.SBError()
    number = value.GetValueAsSigned(error) if signed else value.GetValueAsUnsigned(error)
    check_error(error)
    return int(number)


def is_integer(value_type: lldb.SBType) -> bool:
    flags = value_type.GetTypeFlags()
    return bool(flags & lldb.eTypeIsInteger and not flags & lldb.eTypeIsComplex)


def is_signed(integer_type: lldb.SBType) -> bool:
    return bool(integer_type.GetTypeFlags() & lldb.eTypeIsSigned)


def get_float_type(value_type: lldb.SBType) -> tuple[str, int] | None:
    """Returns the name and size of `value_type` if the type is a non-complex float type."""
    name = value_type.GetUnqualifiedType().GetName()
    flags = value_type.GetTypeFlags()
    is_float = name in UNFLAGGED_FLOAT_NAMES or (flags & lldb.eTypeIsFloat and not flags & lldb.eTypeIsComplex)
    return (name, value_type.GetByteSize()) if is_float else None


def list_enumerators(enum_type: lldb.SBType) -> list[tuple[str, int]]:
    # LLDB returns 64 bits, and may sign-extend an enumerator of an unsigned type.
    modulus = 1 << 8 * min(enum_type.GetByteSize(), 8)
    minimum = -modulus // 2 if is_signed(enum_type.GetEnumerationIntegerType()) else 0
    return [
        (enumerator.GetName(), (enumerator.GetValueAsUnsigned() - minimum) % modulus + minimum)
        for enumerator in enum_type.GetEnumMembers()
    ]


def encode_enum(value: lldb.SBValue, enum_type: lldb.SBType) -> Json:
    number = read_integer(value, signed=is_signed(enum_type.GetEnumerationIntegerType()))
    if number > INT128_MAX:
        return {"uint": number}
    name = next((name for name, constant in list_enumerators(enum_type) if constant == number), None)
    # LLDB reads the size of a 128-bit DWARF constant as the constant's value.
    is_name_reliable = enum_type.GetByteSize() <= 8 or number != enum_type.GetByteSize()
    return {"enum": {"name": name if is_name_reliable else None, "number": number}}


def encode_scalar(value: lldb.SBValue, value_type: lldb.SBType) -> Json:
    basic_type = value_type.GetBasicType()
    if basic_type == lldb.eBasicTypeBool:
        return {"bool": read_integer(value, signed=False) != 0}
    if basic_type == lldb.eBasicTypeNullPtr:
        return {"pointer": {"address": 0, "text": None}}
    if float_type := get_float_type(value_type):
        return {"float": [float_type, int.from_bytes(read_bytes(value), "little")]}
    if not is_integer(value_type):
        raise InvalidRequestError(f"a value of type {value.GetTypeName()} has no structure to compare")
    number = read_integer(value, signed=is_signed(value_type))
    if not -INT128_MAX - 1 <= number < 1 << 128:
        raise InvalidRequestError(f"{number} has more than 128 bits")
    if basic_type in CHARACTER_TYPES or basic_type in WIDE_CHARACTER_TYPES:
        return {"char": number}
    return {"uint" if number > INT128_MAX else "int": number}


def describe_type(value_type: lldb.SBType) -> Json | str:
    value_type = value_type.GetCanonicalType()
    type_class = value_type.GetTypeClass()
    size = value_type.GetByteSize()
    if type_class & SEQUENCE_MASK:
        return {"array": {"length": get_array_length(value_type)}}
    if type_class & RECORD_MASK:
        return {"record": describe_record(value_type)}
    if type_class == lldb.eTypeClassPointer:
        return {"pointer": {"size": size}}
    if type_class == lldb.eTypeClassEnumeration:
        return {"enum": {"size": size, "is_signed": is_signed(value_type.GetEnumerationIntegerType())}}
    if type_class == lldb.eTypeClassFunction:
        return "function"
    if value_type.GetBasicType() == lldb.eBasicTypeBool:
        return "bool"
    if float_type := get_float_type(value_type):
        return {"float": float_type}
    if is_integer(value_type):
        return {"integer": {"size": size, "is_signed": is_signed(value_type)}}
    return "other"


def get_array_length(array_type: lldb.SBType) -> int:
    """Returns the element count of an array or vector type, or 0 if the count is unknown."""
    if array_type.GetTypeClass() != lldb.eTypeClassArray:
        element_type = array_type.GetVectorElementType()
    elif "[]" in array_type.GetName().rpartition(">")[2]:
        # LLDB presents Clang's variable-length arrays as `T[]`, with the size of one element.
        return 0
    else:
        element_type = array_type.GetArrayElementType()
    return int(array_type.GetByteSize() // max(element_type.GetByteSize(), 1))


def describe_record(record_type: lldb.SBType) -> Json:
    """Finds the bit-fields and unions in `record_type`, its bases and its unnamed members."""
    bit_fields = []
    has_union = False
    pending_types = [record_type]
    while pending_types:
        record = pending_types.pop().GetCanonicalType()
        has_union |= record.GetTypeClass() == lldb.eTypeClassUnion
        pending_types += [base.GetType() for base in record.get_bases_array()]
        for field in record.get_fields_array():
            if not field.GetName():
                pending_types.append(field.GetType())
            elif field.IsBitfield():
                bit_fields.append((field.GetName(), field.GetBitfieldSizeInBits()))
    return {"bit_fields": bit_fields, "has_union": has_union}
