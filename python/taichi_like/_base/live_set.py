"""A set of the objects that are still alive, which threads may share."""

import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

Item = TypeVar("Item")


class LiveSet(Generic[Item]):
    """Like a WeakSet, but one thread may add to it while another iterates."""

    def __init__(self) -> None:
        self._items: weakref.WeakValueDictionary[int, Item] = weakref.WeakValueDictionary()

    def add(self, item: Item) -> None:
        """Keeps the item until it dies."""
        self._items[id(item)] = item

    def __iter__(self) -> Iterator[Item]:
        return (item for ref in self._items.valuerefs() if (item := ref()) is not None)

    def __len__(self) -> int:
        return len(self._items)
