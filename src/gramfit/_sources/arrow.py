"""Arrow's rarer types, as the ordinary ones that its functions take."""

import pyarrow as pa


def ordinary_type(kind: pa.DataType) -> pa.DataType:
    """The type that a column is read in.

    Few of Arrow's functions take views or runs, and dictionaries with narrow codes overflow when they are joined.
    """
    if pa.types.is_run_end_encoded(kind):
        return ordinary_type(kind.value_type)
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), ordinary_type(kind.value_type), kind.ordered)
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind


def ordinary(array: pa.Array) -> pa.Array:
    kind = ordinary_type(array.type)
    if kind == array.type:
        return array
    if pa.types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        runs = pa.RunEndEncodedArray.from_arrays(array.run_ends, ordinary(array.values))
        return pc.run_end_decode(runs[array.offset : array.offset + len(array)])
    if pa.types.is_dictionary(kind):
        codes = array.indices.cast(pa.int32())
        values = ordinary(array.dictionary)
        return pa.DictionaryArray.from_arrays(codes, values, ordered=kind.ordered)
    return array.cast(kind)


def register_extensions(schema: pa.Schema) -> bool:
    """Make pandas' own types known to Arrow if the schema has one, which would pass for its storage. Returns if so."""
    names = ((field.metadata or {}).get(b"ARROW:extension:name", b"") for field in schema)
    if not any(name.startswith(b"pandas.") for name in names):
        return False
    try:
        import pandas.core.arrays.arrow.extension_types  # noqa: F401
    except ImportError:
        return False
    return True


def as_text(array: pa.Array) -> pa.Array:
    """The values of an extension type, such as UUIDs or pandas' periods, as they print. Any other array as it is."""
    if not isinstance(array.type, pa.BaseExtensionType):
        return array
    if pa.types.is_nested(array.type.storage_type):
        distinct, codes = array, None
    else:
        coded = array.storage.dictionary_encode()
        distinct = pa.ExtensionArray.from_storage(array.type, coded.dictionary)
        codes = coded.indices
    is_pandas = array.type.extension_name.startswith("pandas.")
    values = distinct.to_pandas().array if is_pandas else distinct.to_pylist()
    is_valid = distinct.is_valid().to_pylist()
    text = pa.array([str(value) if valid else None for value, valid in zip(values, is_valid, strict=True)], pa.string())
    return text if codes is None else text.take(codes)
