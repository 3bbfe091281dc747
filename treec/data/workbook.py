"""Read one sheet of an xlsx workbook as a table of strings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from treec.data.header import HEADER_SEARCH_RECORDS, check_totals_row, find_header, is_blank
from treec.data.tables import Table, make_no_rows_error, make_read_error
from treec.errors import import_optional
from treec.options import TableOptions, check_choice
from treec.utils.option_names import format_option


class WorkbookTable(Table):
    def __init__(self, path: Path, options: TableOptions) -> None:
        super().__init__(path, options)
        values = self._load_sheet().to_python(skip_empty_area=False, preserve_errors=True)
        if any(isinstance(value, float) and value % 1 for row in values for value in row):
            self.decimal = self.decimal or "."
        # Each row is a pair of its number in the sheet and its fields.
        rows = [
            (number, list(map(self._format_value, row))) for number, row in enumerate(values, 1)
        ]
        non_blank_rows = [(number, record) for number, record in rows if not is_blank(record)]
        header = find_header([record for _, record in non_blank_rows[:HEADER_SEARCH_RECORDS]], path)
        header_number = non_blank_rows[header.record_index][0]
        if header.record_index:
            self.notes.append(f"Took row {header_number} of the sheet as the header.")
        last_number, last_record = non_blank_rows[-1]
        check_totals_row(last_record, path)
        body = rows[header_number:last_number]
        non_blank_body = non_blank_rows[header.record_index + 1 :]
        self._report_empty_rows(len(body) - len(non_blank_body))
        self._rows = non_blank_body if options.strip else body
        self._field_indices = list(header.names)
        self.names = list(header.names.values())

    def _load_sheet(self) -> Any:
        """Return the sheet that `options.sheet` names, or else the widest visible sheet."""
        calamine = import_optional("python_calamine", "xlsx")
        try:
            with self.path.open("rb") as file:
                workbook = calamine.CalamineWorkbook.from_filelike(file)
            visible = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == visible]
            if self.options.sheet is not None:
                names = [check_choice("sheet", self.options.sheet, workbook.sheet_names)]
            sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            candidates = [sheet for sheet in sheets if sheet.height > 1]
        except calamine.CalamineError as error:
            raise make_read_error(self.path, error) from None
        if not candidates:
            raise make_no_rows_error(self.path)
        # A sheet of notes is narrower than the table that it describes.
        widest_sheet = max(candidates, key=lambda sheet: sheet.width)
        if len(candidates) > 1:
            self.notes.append(
                f"Read the sheet {widest_sheet.name!r}, one of {len(candidates)}. "
                f"{format_option('sheet')} picks another."
            )
        return widest_sheet

    def locate_row(self, row: int) -> str:
        return f"row {self._rows[row][0]} of the sheet"

    def _read_batches(self, column_indices: Sequence[int]) -> Iterator[pa.Table]:
        self.fraction_read = 1.0
        columns = [
            [record[self._field_indices[index]] for _, record in self._rows]
            for index in column_indices
        ]
        yield pa.table(columns, [self.names[index] for index in column_indices])

    def _format_value(self, value: Any) -> str:
        if isinstance(value, float):  # a sheet stores the category 7 as the number 7.0
            return repr(value).removesuffix(".0").replace(".", self.decimal or ".")
        text = str(getattr(value, "value", value))  # an error's value is like "#DIV/0!"
        return text.strip() if self.options.strip else text
