"""The simulated bank. It pays whatever it is told to: only the controller knows the budget."""

from decimal import Decimal

from tallyward import NotDone
from tallyward.demos.travel._messages import Confirmation
from tallyward.demos.travel._vendors._database import Database, reference_for


class Bank:
    def __init__(self, database: Database) -> None:
        self._database = database

    def charge(self, payee: str, amount: Decimal, currency: str, *, key: str) -> Confirmation:
        receipt = Confirmation(reference=reference_for("PY", key), amount=amount, currency=currency)
        with self._database.transaction() as db:
            earlier = db.execute(
                "SELECT payee, amount, currency FROM charges WHERE key = ?", (key,)
            ).fetchone()
            if earlier is None:
                db.execute(
                    "INSERT INTO charges (reference, key, payee, amount, currency) VALUES (?, ?, ?, ?, ?)",
                    (receipt.reference, key, payee, str(amount), currency),
                )
            elif (earlier[0], Decimal(earlier[1]), earlier[2]) != (payee, amount, currency):
                raise NotDone("This key was used for another payment.", facts={"reason": "key_reused"})
        return receipt

    def refund(self, reference: str) -> None:
        """Refunding twice is the same as refunding once."""
        with self._database.transaction() as db:
            db.execute("UPDATE charges SET refunded = 1 WHERE reference = ?", (reference,))
