"""Reader for Parquet files, which store their column names and types."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from bayeszoo.inference.errors import InputError
from bayeszoo.io.cells import normalize_text
from bayeszoo.io.layout import name_columns
from bayeszoo.io.table import Table, validate_table_size


def read_parquet(source: str, content: bytes) -> Table:
    """Read the `content` of the Parquet file `source`, and mark any pandas index columns."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        validate_table_size(file.metadata.num_rows, file.metadata.num_columns)
        arrow_table = file.read()
    except pa.ArrowException, OSError, UnicodeDecodeError:
        raise InputError("it is a damaged Parquet file, or a truncated one") from None
    if not arrow_table.num_rows:
        raise InputError("it has no rows of data")
    names = [normalize_text(name) for name in arrow_table.column_names]
    columns = name_columns(names, [_cast_column(column) for column in arrow_table.columns])
    pandas_index = (arrow_table.schema.pandas_metadata or {}).get("index_columns", [])
    index_columns = tuple(normalize_text(name) for name in pandas_index if isinstance(name, str))
    row_numbers = np.arange(1, arrow_table.num_rows + 1)
    return Table(source, columns, row_numbers, index_columns=index_columns)


def _cast_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast `column` to float64 or strings, the two types that a Table contains."""
    value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_integer(value_type) or pa.types.is_floating(value_type):
        return column.cast(pa.float64(), safe=False)
    try:
        strings = column.cast(pa.string())
    except pa.ArrowException:  # lists, structs and bytes become a constant column
        return pa.chunked_array([pa.repeat(str(value_type), len(column))])
    # Arrow rounds correctly when it casts from strings, but not from its decimal type.
    return strings.cast(pa.float64()) if pa.types.is_decimal(value_type) else strings
