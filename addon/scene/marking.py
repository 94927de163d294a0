"""The mark on everything that Viewsmith adds to a file. What bears it never renders into a capture."""

from typing import Any

MARK = "viewsmith_added"


def mark(item: Any) -> None:
    """`item` is an object, collection or other data-block, or a strip."""
    item[MARK] = True


def is_marked(item: Any) -> bool:
    return bool(item.get(MARK))
