"""The records in one JSON object: itself, a list in it, its columns, or its members by id."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfpipe.fields import Field, recognised
from tfpipe.formats.chat import CONVERSATIONS, is_conversation


def records_in(values: dict[str, Any], fields: Sequence[Field], is_alone: bool) -> Iterable[object]:
    """Gives an object's records. Only one that `is_alone` in its file can be columns, or keyed by id."""
    if is_alone and is_keyed_by_id(values, fields):
        return (with_id(*member) for member in values.items())
    if any(is_conversation(values.get(name)) for name in (*CONVERSATIONS, "prompt", "completion", "chosen")):
        return [values]
    if is_alone and (rows := _rows_of_columns(values)):
        return rows
    if recognised(fields, values) == len(fields):
        return [values]
    lists = [
        value for value in values.values() if isinstance(value, list) and value and isinstance(value[0], dict)
    ]
    return lists[0] if len(lists) == 1 else [values]


def is_keyed_by_id(values: Mapping[str, Any], fields: Sequence[Field]) -> bool:
    """pandas writes both {id: {field: value}} and {field: {id: value}}. The usual names tell which it is."""
    members = [value for value in values.values() if isinstance(value, dict)]
    if 2 * len(members) <= len(values):
        return False
    inner = {name for member in members for name in member}
    if all(map(str.isdigit, inner)):
        return False
    outside, inside = recognised(fields, values), recognised(fields, inner)
    return inside > outside or (not outside and len(members) == len(values))


def with_id(key: str, record: object) -> object:
    """The key can be kept, as the field `id`."""
    return {**record, "id": record.get("id", key)} if isinstance(record, dict) else record


def _rows_of_columns(columns: dict[str, Any]) -> Sequence[object]:
    """From lists of one length, or objects that are matched by their keys. Otherwise there are none."""
    cells = list(columns.values())
    if isinstance(names := columns.get("columns"), list) and isinstance(rows := columns.get("data"), list):
        return [
            dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row for row in rows
        ]
    if cells and all(isinstance(column, dict) for column in cells):
        ids = dict.fromkeys(key for column in cells for key in column)
        if len(ids) * len(cells) <= 2 * sum(map(len, cells)):
            return [{name: column.get(key) for name, column in columns.items()} for key in ids]
    if len(cells) > 1 and all(isinstance(column, list) and len(column) == len(cells[0]) for column in cells):
        return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]
    return []
