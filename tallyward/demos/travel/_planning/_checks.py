"""The planner's own checks of what it is offered. It takes no agent's word that an offer fits."""

from tallyward.demos.travel._messages import BEDS_A_ROOM, FlightOffer, RoomOffer, Trip


def flight_fits(flight: FlightOffer, trip: Trip) -> bool:
    out, back = flight.outbound, flight.inbound
    landing, last_day = flight.stay
    return (
        {out.origin, back.destination} <= set(trip.origin.airports)
        and {out.destination, back.origin} <= set(trip.destination.airports)
        and out.departs.date() in trip.dates.leave_on
        and landing < last_day == trip.dates.last_day(landing)
        and (flight.travellers, flight.currency) == (trip.travellers, trip.currency)
        and not (trip.wishes.direct and (out.stops or back.stops))
    )


def room_fits(room: RoomOffer, flight: FlightOffer, trip: Trip) -> bool:
    return (
        (room.check_in, room.check_out) == flight.stay
        and room.currency == trip.currency
        and room.rooms * BEDS_A_ROOM >= trip.travellers
        and room.stars >= trip.wishes.stars
        and (room.breakfast or not trip.wishes.breakfast)
        and (room.central or not trip.wishes.central)
    )
