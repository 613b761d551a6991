"""Arrow's rarer types, as the ordinary ones that its functions take."""

import pyarrow as pa


def ordinary_type(kind: pa.DataType) -> pa.DataType:
    """Few of Arrow's functions take views or runs, and dictionaries with narrow codes overflow when they are joined."""
    if pa.types.is_run_end_encoded(kind):
        return ordinary_type(kind.value_type)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), ordinary_type(kind.value_type), kind.ordered)
    return (
        pa.large_string()
        if pa.types.is_string_view(kind)
        else pa.large_binary()
        if pa.types.is_binary_view(kind)
        else kind
    )


def ordinary(array: pa.Array) -> pa.Array:
    kind = ordinary_type(array.type)
    if kind == array.type:
        return array
    if pa.types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        runs = pa.RunEndEncodedArray.from_arrays(array.run_ends, ordinary(array.values))
        return pc.run_end_decode(runs[array.offset : array.offset + len(array)])
    if pa.types.is_dictionary(kind):
        codes, values = array.indices.cast(pa.int32()), ordinary(array.dictionary)
        return pa.DictionaryArray.from_arrays(codes, values, ordered=kind.ordered)
    return array.cast(kind)
