"""Choose the reader for a table file."""

import os
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa

from treec.data.delimited import DelimitedTable
from treec.data.parquet import ParquetTable
from treec.data.tables import Table, make_read_error
from treec.data.workbook import WorkbookTable
from treec.errors import InvalidDataError
from treec.options import TableOptions


def open_table(path: str | os.PathLike[str], options: TableOptions | None = None) -> Table:
    """Open `path` with the reader for its suffix. The default is delimited text."""
    path = Path(path)
    if not path.is_file():
        cause = f"{path} is not an ordinary file" if path.exists() else f"There is no file {path}"
        raise InvalidDataError(f"{cause}. Check the path.")
    readers: dict[str, Callable[[Path, TableOptions], Table]]
    readers = {
        ".parquet": ParquetTable,
        ".pq": ParquetTable,
        ".xlsx": WorkbookTable,
        ".xlsm": WorkbookTable,
    }
    options = options or TableOptions()
    try:
        return readers.get(path.suffix.lower(), DelimitedTable)(path, options)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise make_read_error(path, error, options.encoding) from None
