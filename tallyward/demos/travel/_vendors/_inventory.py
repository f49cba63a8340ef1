"""Offers and bookings of things that run out: seats on a flight, rooms on a night."""

import json
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from itertools import islice
from typing import NamedTuple, TypeVar

from tallyward import NotDone
from tallyward.demos.travel._messages import Confirmation
from tallyward.demos.travel._vendors._database import Database, reference_for

OFFER_LASTS = timedelta(minutes=20)

T = TypeVar("T")


class Need(NamedTuple):
    """So many of one item, of which the vendor began with `stock`."""

    item: str
    quantity: int
    stock: int


@dataclass(frozen=True)
class Quote:
    price: Decimal
    currency: str
    needs: Sequence[Need]


class Inventory:
    """An offer holds nothing. Whoever books first gets the last seat."""

    def __init__(self, database: Database, prefix: str) -> None:
        self._database = database
        self._prefix = prefix

    def offer(self, choices: Iterable[Iterable[tuple[T, Quote]]], most: int) -> list[tuple[str, T, Quote]]:
        """Make an offer, with its id, of the first in each group that is not sold out; the cheapest first."""
        now = self._database.clock()
        with self._database.transaction() as db:
            db.execute("DELETE FROM offers WHERE expires <= ?", (now.timestamp(),))
            available = [pair for group in choices for pair in islice(_in_stock(db, group), 1)]
            available.sort(key=lambda pair: pair[1].price)
            offers = [(secrets.token_hex(6), thing, quote) for thing, quote in available[:most]]
            expires = (now + OFFER_LASTS).timestamp()
            db.executemany(
                "INSERT INTO offers VALUES (?, ?, ?, ?, ?)",
                [
                    (id_, str(quote.price), quote.currency, json.dumps(quote.needs), expires)
                    for id_, _, quote in offers
                ],
            )
        return offers

    def book(self, offer: str, price: Decimal, currency: str, *, key: str) -> Confirmation:
        """Raises `NotDone`, with the fact `reason`, if the offer cannot be had at this price."""
        booking = Confirmation(reference=reference_for(self._prefix, key), amount=price, currency=currency)
        with self._database.transaction() as db:
            if earlier := db.execute("SELECT offer FROM bookings WHERE key = ?", (key,)).fetchone():
                if earlier[0] != offer:
                    raise NotDone("This key was used to book another offer.", facts={"reason": "key_reused"})
                return booking
            needs = self._check(db, offer, price, currency)
            db.execute(
                "INSERT INTO bookings (reference, key, offer) VALUES (?, ?, ?)",
                (booking.reference, key, offer),
            )
            db.executemany(
                "INSERT INTO taken VALUES (?, ?, ?)",
                [(need.item, booking.reference, need.quantity) for need in needs],
            )
        return booking

    def cancel(self, reference: str) -> None:
        """Free of charge. Canceling twice is the same as canceling once."""
        with self._database.transaction() as db:
            db.execute("UPDATE bookings SET canceled = 1 WHERE reference = ?", (reference,))
            db.execute("DELETE FROM taken WHERE reference = ?", (reference,))

    def _check(self, db: sqlite3.Connection, offer: str, price: Decimal, currency: str) -> list[Need]:
        query = "SELECT price, currency, needs FROM offers WHERE id = ? AND expires > ?"
        if not (row := db.execute(query, (offer, self._database.clock().timestamp())).fetchone()):
            raise NotDone("The offer has expired.", facts={"reason": "expired"})
        # The price that the caller names is what the controller meters, so it must be the true one.
        if (Decimal(row[0]), row[1]) != (price, currency):
            raise NotDone(
                f"The offer costs {row[0]} {row[1]}, not {price} {currency}.", facts={"reason": "price"}
            )
        needs = [Need(*need) for need in json.loads(row[2])]
        if not _has(db, needs):
            raise NotDone("The offer has sold out.", facts={"reason": "sold_out"})
        return needs


def _in_stock(db: sqlite3.Connection, group: Iterable[tuple[T, Quote]]) -> Iterator[tuple[T, Quote]]:
    return (pair for pair in group if _has(db, pair[1].needs))


def _has(db: sqlite3.Connection, needs: Iterable[Need]) -> bool:
    query = "SELECT coalesce(sum(quantity), 0) FROM taken WHERE item = ?"
    return all(db.execute(query, (need.item,)).fetchone()[0] + need.quantity <= need.stock for need in needs)
